package build

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/hostpath"
)

func folderWith(t *testing.T, files map[string]string) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	for name, content := range files {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// isInput goes down from each tree, as a watcher does.
func isInput(inputs Inputs, path string, isFolder bool) bool {
	isReached := func(tree string) bool {
		isTaken := hostpath.IsWithin(tree, path)
		for part := path; isTaken && part != tree; part = filepath.Dir(part) {
			isTaken = !inputs.Skips(part, isFolder || part != path)
		}
		return isTaken
	}
	return slices.Contains(inputs.Files, path) || slices.ContainsFunc(inputs.Trees, isReached)
}

// wantInputs takes paths separated by spaces. A folder's ends with a slash.
func wantInputs(t *testing.T, inputs Inputs, dir, included, excluded string) {
	t.Helper()
	check := func(names string, want bool) {
		for name := range strings.FieldsSeq(names) {
			if got := isInput(inputs, filepath.Join(dir, name), strings.HasSuffix(name, "/")); got != want {
				t.Errorf("%s is an input: %t, want %t", name, got, want)
			}
		}
	}
	check(included, true)
	check(excluded, false)
}

func TestGoInputs(t *testing.T) {
	dir := folderWith(t, map[string]string{
		"go.work":                  "go 1.24\nuse ./app\n",
		"app/go.mod":               "module app\ngo 1.24\nrequire lib v0.0.0\nreplace lib => ../lib\n",
		"app/cmd/api/main.go":      "package main\nimport (_ \"app/web\"; _ \"app/target\"; _ \"lib\")\n",
		"app/cmd/api/wasm.go":      "//go:build wasip1\n\npackage main\nimport _ \"app/unused\"\n",
		"app/target/target.go":     "package target\n",
		"app/web/web.go":           "package web\nimport \"embed\"\n//go:embed static *.txt\nvar Files embed.FS\n",
		"app/web/static/css/a.css": "",
		"app/web/a.txt":            "",
		"app/unused/unused.go":     "package unused\n",
		"lib/go.mod":               "module lib\ngo 1.24\n",
		"lib/lib.go":               "package lib\n",
	})
	t.Setenv("GOFLAGS", "")
	builder := &Go{Dir: filepath.Join(dir, "app"), Package: "./cmd/api"}
	inputs := builder.Inputs(t.Context(), false)
	wantInputs(t, inputs, dir,
		"go.work app/go.mod app/go.sum app/cmd/api/main.go app/cmd/api/new.go app/web/web.go app/web lib/lib.go "+
			"app/target/target.go app/web/static/css/a.css app/web/static/new.html app/web/new.txt",
		"app/unused/ app/web/web_test.go app/README.md app/web/a.md app/.git/ app/node_modules/ elsewhere.go")
	// After a failure, the package that was missing may be anywhere.
	wider := builder.Inputs(t.Context(), true)
	wantInputs(t, wider, dir, "app/unused/unused.go app/new/new.go", "app/README.md app/node_modules/")
	wasm := (&Wasm{Dir: builder.Dir, Go: builder.Package}).Inputs(t.Context(), false)
	wantInputs(t, wasm, dir, "app/unused/unused.go", "app/new/new.go")
	if inputs.Rules == wider.Rules || inputs.Rules == wasm.Rules {
		t.Errorf("other inputs have the same rules: %s", inputs.Rules)
	}
}

func TestInputsOfTheCurrentFolderAreAbsolute(t *testing.T) {
	dir := folderWith(t, nil)
	t.Chdir(dir)
	for _, builder := range []Builder{&Dockerfile{}, &Go{}, &Wasm{Cargo: "."}} {
		wantInputs(t, builder.Inputs(t.Context(), false), dir, "main.go", "../main.go")
	}
}
