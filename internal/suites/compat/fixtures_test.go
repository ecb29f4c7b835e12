//go:build linux

package compat

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var released = flag.String("released", "", "have this devload, built from 7608ead, write the fixtures again")

const (
	fixtures   = "testdata/stored"
	allowedUID = "5d0c1f6e-0000-4000-8000-000000000001"

	// module exports an empty _start.
	module = "\x00asm\x01\x00\x00\x00" + "\x01\x04\x01\x60\x00\x00" + "\x03\x02\x01\x00" +
		"\x07\x0a\x01\x06_start\x00\x00" + "\x0a\x04\x01\x02\x00\x0b"

	// A stand-in for the go command "compiles" program, since a real one would take a megabyte.
	program   = "not a real program"
	standInGo = "#!/bin/sh\nwhile [ \"$1\" != -o ]; do shift; done\necho " + program + " >\"$2/server\"\n"

	// No command writes these settings, but `devload allow` rewrites the file that holds them.
	sshSettings = "version: 1\nssh:\n  user: stored-user\n  targets: {wasm-node: stored-target.invalid}\n"
)

// writeFixtures runs the released binary, and keeps what it leaves.
func writeFixtures(t *testing.T) {
	t.Helper()
	u := newUser(t, allowedUID)
	writeFile(t, filepath.Join(u.project, "module.wasm"), module)
	writeFile(t, filepath.Join(u.programs, "go"), standInGo)
	writeFile(t, filepath.Join(u.storedFolders()["config"], "config.yaml"), sshSettings)
	run := func(args ...string) string {
		var messages strings.Builder
		cmd := exec.CommandContext(t.Context(), *released, args...)
		cmd.Dir, cmd.Stderr = u.project, &messages
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, &messages)
		}
		return string(output)
	}
	built := run("build", "--platform=linux/amd64", "-o", "json")
	run("allow")

	must(t, os.RemoveAll(fixtures))
	writeFile(t, filepath.Join(fixtures, "build.json"), built)
	for fixture, folder := range u.storedFolders() {
		must(t, os.CopyFS(filepath.Join(fixtures, fixture), os.DirFS(folder)))
	}
}
