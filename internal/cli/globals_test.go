package cli

import (
	"slices"
	"testing"

	"github.com/spf13/pflag"
)

// A variable that a script forgot to set must not drop one of compose's files without a word.
func TestAnEmptyEarlierFileIsPassedOn(t *testing.T) {
	var g globals
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	g.register(flags)
	if err := flags.Parse([]string{"-f", "", "-f", "a.yaml", "-f", "b.yaml"}); err != nil {
		t.Fatal(err)
	}
	if g.options.File != "b.yaml" || !slices.Equal(g.options.EarlierFiles, []string{"", "a.yaml"}) {
		t.Errorf("got the file %q after %q", g.options.File, g.options.EarlierFiles)
	}
}
