package build

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKoTakesTheOneMainPackageOfAPattern(t *testing.T) {
	dir := t.TempDir()
	for path, text := range map[string]string{
		"go.mod": "module example.test/shop\n", "a/lib/lib.go": "package lib\n", "a/cmd/api/main.go": "package main\n",
		"b/one/main.go": "package main\n", "b/two/main.go": "package main\n", "c/x/x.go": "package x\n",
		"c/y/y.go": "package y\n",
	} {
		path = filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for pattern, want := range map[string]string{
		"./a/...":                 "ko-app/api example.test/shop/a/cmd/api <nil>",
		"a/...":                   "ko-app/api example.test/shop/a/cmd/api <nil>",
		"example.test/shop/a/...": "ko-app/api example.test/shop/a/cmd/api <nil>",
		"./b/...":                 "several main packages, such as example.test/shop/b/one and example.test/shop/b/two",
		"./c/...":                 "no main package at ./c/...",
	} {
		plan, err := (&Ko{Dir: dir, Package: pattern}).plan(t.Context())
		if got := fmt.Sprintln(plan.programPath(), plan.program.Package, err); !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", pattern, got, want)
		}
	}
}
