package skaffold

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/devload/devload/internal/base/problem"
)

// FuzzBuilds checks that a file is either refused by name, or gives builds that survive being written and read again.
func FuzzBuilds(f *testing.F) {
	for _, seed := range []string{
		`{"builds":[{"imageName":"app","tag":"app:v1"}]}`, `{"builds":null}`,
		`{"builds":[{"tag":"\ud83d\ude80\u007f"}]}`, `{"builds":[]}{"builds":[]}`,
		"builds:\n  - &a {imageName: app, tag: 1}\n  - *a", "builds: [[]]", "Generating tags...\n", "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		builds, err := ReadBuilds("tags.json", strings.NewReader(text))
		if err != nil {
			if problem.CodeOf(err) != problem.Config || !strings.HasPrefix(err.Error(), "tags.json") {
				t.Errorf("an error that names no place: %v", err)
			}
			return
		}
		isBinary := func(b Build) bool { return !utf8.ValidString(b.ImageName) || !utf8.ValidString(b.Tag) }
		if slices.ContainsFunc(builds, isBinary) {
			return // YAML can spell bytes that JSON cannot.
		}
		encoded, err := EncodeBuilds(builds)
		if err != nil {
			t.Fatal(err)
		}
		again, err := ReadBuilds("tags.json", bytes.NewReader(encoded))
		if err != nil || !slices.Equal(again, builds) {
			t.Errorf("%q became %q, %v", builds, again, err)
		}
	})
}
