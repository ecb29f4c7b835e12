package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/testkit/captest"
)

// filled repeats a piece up to the limit on size.
func filled(start, piece string) func() string {
	return func() string { return start + strings.Repeat(piece, (MaxSize-len(start))/len(piece)) }
}

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i+1, i)
	}
	return text.String()
}

func TestPastALimitComesACheapRefusal(t *testing.T) {
	const tooMany, expanded = "more than 1000000 entries", "with its aliases expanded"
	deepList := strings.Repeat("[", 1002) + strings.Repeat("]", 1002)
	doubling := func(count int) string { return "a0: &a0 x\n" + numbered("a%d: &a%[1]d [*a%d, *a%[2]d]\n", count) }
	merges := "a0: &a0 {}\n" + numbered("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", 64)
	for name, c := range map[string]struct {
		text func() string
		want string
	}{
		"size":            {func() string { return strings.Repeat("#", MaxSize+1) }, "larger than 32 MiB"},
		"flow list":       {filled("[", "a,"), tooMany},
		"flow keys":       {filled("a: {", "a,"), tooMany},
		"block list":      {filled("", "-\n"), tooMany},
		"block keys":      {filled("", "a:\n"), tooMany},
		"explicit keys":   {filled("", "?\n"), tooMany},
		"rare line break": {filled("", "-\u2028"), tooMany},
		"UTF-16":          {filled("\xff\xfe", "-\x00\n\x00"), tooMany},
		"comments":        {filled("a:\n", " #\n\n#\n\n"), tooMany},
		"documents":       {filled("", "---\n"), tooMany},
		"JSON in a row":   {filled("", "{}"), tooMany},
		"depth":           {func() string { return deepList }, "nested more than 1000 deep"},
		"depth of JSON":   {func() string { return `{"a":` + deepList + "}" }, "nested more than 1000 deep"},
		"endless JSON":    {func() string { return strings.Repeat(`{"a":`, 500_000) }, "depth"},
		"endless depth":   {func() string { return strings.Repeat("[", 500_000) }, "depth"},
		"alias of itself": {func() string { return "a: &a [*a]" }, "contains itself"},
		"aliases":         {func() string { return doubling(64) }, expanded},
		"merges":          {func() string { return merges }, expanded},
		"aliases of text": {func() string {
			return "- &a " + strings.Repeat("x", 1<<20) + strings.Repeat("\n- *a", 10_000)
		}, expanded},
		"aliases, spread": {func() string { return strings.Repeat("---\n"+doubling(16), 100) }, expanded},
		"keys": {
			func() string { return "args:\n" + numbered("  k%d: %d\n", 50_000) },
			"more than 1000 keys",
		},
		"repeated keys": {
			func() string { return "args:\n" + strings.Repeat("  k: v\n", 50_000) },
			`f.yaml:3: mapping key "k" already defined at line 2`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			text := c.text()
			captest.Run(t, 200, func() {
				documents, err := Read("f.yaml", strings.NewReader(text), MaxSize)
				if err == nil && len(documents) > 0 {
					_, err = Decode[sample](documents[0])
				}
				namesFile := problem.CodeOf(err) == problem.Config && strings.HasPrefix(err.Error(), "f.yaml")
				if !namesFile || !strings.Contains(err.Error(), c.want) {
					t.Errorf("got %.200v, want %q", err, c.want)
				}
			})
		})
	}
}

// The largest charts render to about 100,000 lines, most of them definitions of custom resources.
func TestLargeChartIsWithinTheLimits(t *testing.T) {
	fields := numbered("  field%d:\n    description: Set a, b, or c - see note %d.\n    type: string\n", 1000)
	definition := "---\n# Source: crds.yaml\nproperties:\n" + fields
	documents, err := Read("f.yaml", strings.NewReader(strings.Repeat(definition, 50)), MaxSize)
	if len(documents) != 50 {
		t.Errorf("got %d documents, %v", len(documents), err)
	}
}
