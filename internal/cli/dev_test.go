package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/internal/workload/prune"
	"github.com/devload/devload/pkg/image"
)

func TestOnlyColoursGetThroughFromAPod(t *testing.T) {
	for line, want := range map[string]struct{ onTerminal, elsewhere string }{
		"\x1b[1;31mred":                 {"\x1b[1;31mred\x1b[0m", "red"},
		"\x1b[38;5;8mgrey\x1b[m":        {"\x1b[38;5;8mgrey\x1b[m\x1b[0m", "grey"},
		"\x1b[2J\x1b[Hclear\x1b[?25l":   {"clear", "clear"},
		"\x1b[8mhidden\x1b[31;5mblinks": {"hiddenblinks", "hiddenblinks"},
		"\x1b]52;c;aGk=\x07clipboard":   {"clipboard", "clipboard"},
		"\x1b\x1b[K[2Jjoined":           {"\ufffd[2Jjoined", "\ufffd[2Jjoined"},
		"\a \b \u009b2J \x1bc\r":        {"\ufffd \ufffd \ufffd2J \ufffdc", "\ufffd \ufffd \ufffd2J \ufffdc"},
	} {
		if got := withOnlyColours(line, true); got != want.onTerminal {
			t.Errorf("on a terminal %q is %q, want %q", line, got, want.onTerminal)
		}
		if got := withOnlyColours(line, false); got != want.elsewhere {
			t.Errorf("elsewhere %q is %q, want %q", line, got, want.elsewhere)
		}
	}
}

func TestTerminalGetsOneRowForEachBuild(t *testing.T) {
	listing := &prune.Listing{Nodes: []string{"first", "second"}}
	add := func(node string, ref image.Name, inUse bool) {
		listing.Images = append(listing.Images, prune.ListedBuild{Local: "differs", Build: prune.Build{
			Node: node, Ref: ref, ID: "sha256:0123456789abcdef", Size: 123_400_000, InUse: inUse,
			Loaded: time.Now().Add(-time.Minute), Superseded: true, Pinned: true,
		}})
	}
	long := image.Name("europe-west1-docker.pkg.test/" + strings.Repeat("team/", 10) + "api:devload-0123456789ab")
	add("first", long, false)
	add("second", long, true)
	add("second", "r.io/web:devload-0123456789ab", false)
	var table strings.Builder
	printByBuild(&table, listing)
	lines := strings.Split(strings.TrimSpace(table.String()), "\n")
	if len(lines) != 4 || strings.Count(table.String(), "  on ") != 1 ||
		!strings.Contains(table.String(), "no      differs\n  on second") {
		t.Errorf("the table is\n%s", &table)
	}
	if strings.Count(table.String(), " yes ") != 1 {
		t.Errorf("a build that one node runs is not in use:\n%s", &table)
	}
	for _, line := range lines {
		if len(line) > 100 {
			t.Errorf("%d columns: %s", len(line), line)
		}
	}
}
