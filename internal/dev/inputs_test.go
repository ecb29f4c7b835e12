package dev

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/pkg/build"
)

func folderOf(t *testing.T, files map[string]string) string {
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

// wantInputs takes paths separated by spaces. A folder's ends with a slash.
func wantInputs(t *testing.T, in inputs, dir, included, excluded string) {
	t.Helper()
	check := func(names string, want bool) {
		for name := range strings.FieldsSeq(names) {
			if got := in.has(filepath.Join(dir, name), strings.HasSuffix(name, "/")); got != want {
				t.Errorf("%s is an input: %t, want %t", name, got, want)
			}
		}
	}
	check(included, true)
	check(excluded, false)
}

func TestGoInputs(t *testing.T) {
	dir := folderOf(t, map[string]string{
		"app/go.mod":               "module app\ngo 1.24\nrequire lib v0.0.0\nreplace lib => ../lib\n",
		"app/cmd/api/main.go":      "package main\nimport (_ \"app/web\"; _ \"lib\")\nfunc main() {}\n",
		"app/cmd/api/wasm.go":      "//go:build wasip1\n\npackage main\nimport _ \"app/unused\"\n",
		"app/web/web.go":           "package web\nimport \"embed\"\n//go:embed static\nvar Files embed.FS\n",
		"app/web/static/page.html": "",
		"app/unused/unused.go":     "package unused\n",
		"lib/go.mod":               "module lib\ngo 1.24\n",
		"lib/lib.go":               "package lib\n",
	})
	target := build.Target{Builder: &build.Go{Dir: filepath.Join(dir, "app"), Package: "./cmd/api"}}
	wantInputs(t, inputsOf(t.Context(), target, false), dir,
		"app/go.mod app/go.sum app/cmd/api/main.go app/cmd/api/new.go app/web/web.go app/web "+
			"app/web/static/page.html app/web/static/new.css lib/lib.go",
		"app/unused/unused.go app/web/web_test.go app/README.md app/web/.web.go.swp "+
			"app/.git/ app/node_modules/ elsewhere.go")
	// After a failure, the package that was missing may be anywhere.
	wantInputs(t, inputsOf(t.Context(), target, true), dir, "app/unused/unused.go app/new/new.go", "app/README.md")
	wasm := build.Target{Builder: &build.Wasm{Dir: filepath.Join(dir, "app"), Go: "./cmd/api"}}
	wantInputs(t, inputsOf(t.Context(), wasm, false), dir, "app/unused/unused.go", "app/new/new.go")
}

func TestDockerfileInputs(t *testing.T) {
	dir := folderOf(t, map[string]string{
		".dockerignore":    "Dockerfile\r\nvendor\r\ndocs\r\n!docs/api\r\n**/*.log\r\n",
		"own.dockerignore": "src\n",
	})
	target := build.Target{Dockerfile: &build.Dockerfile{Context: dir}}
	wantInputs(t, inputsOf(t.Context(), target, false), dir,
		"Dockerfile .dockerignore src/ src/a.c docs/ docs/api/a.md",
		"vendor/ vendor/a.c docs/a.md src/a.log src/a.c~ .git/")
	target.Dockerfile.File = "own"
	wantInputs(t, inputsOf(t.Context(), target, false), dir, "own vendor/a.c", "src/ src/a.c")
}

func TestInputsOfTheCurrentFolderAreAbsolute(t *testing.T) {
	dir := folderOf(t, nil)
	t.Chdir(dir)
	for _, builder := range []build.Builder{&build.Dockerfile{}, &build.Go{}, &build.Wasm{Cargo: "."}} {
		wantInputs(t, inputsOf(t.Context(), build.Target{Builder: builder}, false), dir, "main.go", "../main.go")
	}
}
