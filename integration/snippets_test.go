package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A snippet follows the link to its file, which another test runs.
func TestSnippetsAreTheExamples(t *testing.T) {
	snippet := regexp.MustCompile("(?s)\\]\\(([^)]+)\\):\n\n```\\w+\n(.*?)```")
	read := func(path string) string {
		data, err := os.ReadFile(filepath.Join("..", "docs", path))
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	for _, page := range []string{"inner-loop.md", "switching.md", "ci.md"} {
		text := read(page)
		found := snippet.FindAllStringSubmatch(text, -1)
		if len(found) == 0 || 2*len(found) != strings.Count(text, "```") {
			t.Errorf("%s has no snippet, or one that follows no link to its file", page)
		}
		for _, each := range found {
			if read(each[1]) != each[2] {
				t.Errorf("%s does not show %s as it is", page, each[1])
			}
		}
	}
}
