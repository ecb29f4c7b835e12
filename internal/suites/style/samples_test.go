package style

import (
	"os"
	"slices"
	"testing"
	"testing/fstest"
)

func hiddenStepsIn(t *testing.T, statement string) []int {
	t.Helper()
	return linesWithHiddenSteps(t, "sample.go", "package p\nfunc f() {\n"+statement+"\n}")
}

func TestPlainHeadersPass(t *testing.T) {
	for _, statement := range []string{
		"if a {}",
		"if err := f(); err != nil {}",
		"if n, err := f(); err != nil { g(n) }",
		"if v := f(); v.ok {}",
		"if v := f(); g(func() bool { return v }) {}",
		"switch {}",
		"switch v := f(); v {}",
		"switch v := f(); { case a, v > 0: }",
		"switch v := f(); w := v.(type) {}",
		"switch v := f(); v.(type) {}",
		"switch w := v.(type) {}",
		"for i = 0; i < n; i++ {}",
	} {
		if lines := hiddenStepsIn(t, statement); len(lines) != 0 {
			t.Errorf("%q is refused", statement)
		}
	}
}

func TestHeadersThatHideAStepFail(t *testing.T) {
	for _, statement := range []string{
		"if f(); a {}",
		"if err = f(); err != nil {}",
		"if n += 1; n > 0 {}",
		"if n++; n > 0 {}",
		"if c <- 1; a {}",
		"if v := f(); a { g(v) }",
		"if err := f(); p.err != nil { g(err) }",
		"if _, v := f(); g(func(_ int) {}) { h(v) }",
		"if a {} else if f(); b {}",
		"go func() { if f(); a {} }()",
		"switch f(); {}",
		"switch v = f(); v {}",
		"switch v := f(); { case a: g(v) }",
		"switch f(); v.(type) {}",
		"switch v := f(); v := w.(type) {}",
	} {
		if lines := hiddenStepsIn(t, statement); !slices.Equal(lines, []int{3}) {
			t.Errorf("%q is refused at the lines %v, want only 3", statement, lines)
		}
	}
}

func TestEveryGoFileIsRead(t *testing.T) {
	root := t.TempDir()
	err := os.CopyFS(root, fstest.MapFS{
		"a.go":                  {},
		"a_windows.go":          {},
		"integration/a_test.go": {Data: []byte("//go:build integration")},
		"README.md":             {},
		".git/a.go":             {},
		"a/testdata/a.go":       {},
	})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"a.go", "a_windows.go", "integration/a_test.go"}
	if got := goFilesUnder(t, root); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
