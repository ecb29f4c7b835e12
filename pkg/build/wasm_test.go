//go:build unix

package build

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
)

const emptyModule = "\x00asm\x01\x00\x00\x00"

// A wasm target for Rust is not on every machine, so a script gives cargo's messages.
func TestCargoNamesItsOwnOutput(t *testing.T) {
	const library = `{"reason":"compiler-artifact","filenames":["DIR/lib.rlib","DIR/out.wasm"],"executable":null}`
	const program = `{"executable":"DIR/out.wasm"}`
	for messages, failure := range map[string]string{
		"a build script's line\n" + program: "",
		library:                             "",
		program + "\n" + program:            "several programs",
		`{"filenames":["DIR/lib.rlib"]}`:    "made no .wasm file",
	} {
		folder := t.TempDir()
		t.Setenv("XDG_CACHE_HOME", folder)
		t.Setenv("HOME", folder)
		t.Setenv("PATH", folder+":"+os.Getenv("PATH"))
		script := "#!/bin/sh\ncase $* in *--target=wasm32-wasip2*) ;; *) exit 1 ;; esac\n" +
			"cat <<END\n" + strings.ReplaceAll(messages, "DIR", folder) + "\nEND\n"
		for name, content := range map[string]string{"cargo": script, "out.wasm": emptyModule} {
			if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		target := Target{Name: "app:dev", Builder: &Wasm{Dir: folder, Cargo: ".", Target: "wasm32-wasip2"}}
		built, err := Run(t.Context(), []Target{target}, Options{})
		isAsWanted := err == nil && built[0].Source.From == "cache://"+digest.FromString(emptyModule).String()
		if failure != "" {
			isAsWanted = problem.CodeOf(err) == problem.BuildFailed && strings.Contains(err.Error(), failure)
		}
		if !isAsWanted {
			t.Errorf("%s gives %+v, %v", messages, built, err)
		}
	}
}

func TestTargetNeedsExactlyOneBuilder(t *testing.T) {
	for _, target := range []Target{
		{},
		{Builder: &Go{}, Dockerfile: &Dockerfile{}},
		{Builder: &Wasm{}},
		{Builder: &Wasm{Go: ".", Target: "wasm32-wasip2"}},
		{Builder: &Wasm{Go: ".", File: "a.wasm"}},
		{Builder: &Wasm{Go: ".", Command: "make"}},
	} {
		target.Name = "app:dev"
		if problem.CodeOf(target.Check()) != problem.Usage {
			t.Errorf("%+v passes", target)
		}
	}
}

func TestBuilderMayLeaveADaemonWithItsOutput(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", folder)
	t.Setenv("HOME", folder)
	if err := os.WriteFile(filepath.Join(folder, "out.wasm"), []byte(emptyModule), 0o600); err != nil {
		t.Fatal(err)
	}
	const daemon = "while [ -e out.wasm ]; do sleep 1; done & echo Finished"
	target := Target{Name: "app:dev", Builder: &Wasm{Dir: folder, File: "out.wasm", Command: daemon}}
	if _, err := Run(t.Context(), []Target{target}, Options{}); err != nil {
		t.Error(err)
	}
}
