package devload_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload"
	"github.com/devload/devload/pkg/image"
)

func TestCodeOf(t *testing.T) {
	_, fromPkg := image.Open(t.Context(), image.Options{}, image.Source{From: "-"})
	for want, err := range map[devload.Code]error{
		"":                      nil,
		devload.CodeFailed:      errors.New("another program's"),
		devload.CodeUsage:       fmt.Errorf("wrapped: %w", fromPkg),
		devload.CodeInterrupted: context.Canceled,
		devload.CodeTimeout:     context.DeadlineExceeded,
	} {
		if got := devload.CodeOf(err); got != want {
			t.Errorf("%v has the code %q, want %q", err, got, want)
		}
	}
}

// Go cannot export another package's constants as a group, so this test keeps the public names complete.
func TestEachCodeHasItsPublicNameAndIsDocumented(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	pairs := func(path, pattern string) map[string]string {
		found := map[string]string{}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(path), -1) {
			found[match[1]] = match[2]
		}
		return found
	}
	codes := pairs("internal/base/problem/problem.go", `(\w+) +Code = "(.*)"`)
	public := pairs("codes.go", `Code(\w+) += Code\(problem\.(\w+)\)`)
	if len(codes) == 0 || len(public) != len(codes) {
		t.Errorf("package problem has %d codes, and package devload has %d", len(codes), len(public))
	}
	manual := read("docs/loading.md")
	for _, name := range slices.Sorted(maps.Keys(codes)) {
		if public[name] != name {
			t.Errorf("codes.go lacks Code%s = Code(problem.%[1]s)", name)
		}
		if !strings.Contains(manual, "`"+codes[name]+"`") {
			t.Errorf("docs/loading.md does not list the code %s", codes[name])
		}
	}
}
