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

// A release is named by its commit, and has a folder of that name in testdata.
type release string

const (
	firstRelease  release = "7608ead"
	secondRelease release = "d61e2fc"
)

var (
	rewritten = flag.String("release", "", "write the fixtures of this commit again")
	binary    = flag.String("binary", "", "the devload that was built from that commit")

	// testdata is absolute, since tests change the current folder.
	testdata, _ = filepath.Abs("testdata")
)

func (r release) fixture(name string) string { return filepath.Join(testdata, string(r), name) }

// rewrite runs write if the flags ask for this release's fixtures. As a subtest, it leaves no variables behind.
func (r release) rewrite(t *testing.T, write func(*testing.T)) {
	t.Helper()
	if *rewritten == string(r) && !t.Run("write", write) {
		t.FailNow()
	}
}

// keep replaces a fixture with what the released binary has left in a folder.
func (r release) keep(t *testing.T, fixture, folder string) {
	t.Helper()
	must(t, os.RemoveAll(r.fixture(fixture)))
	must(t, os.CopyFS(r.fixture(fixture), os.DirFS(folder)))
}

// restore puts a fixture where the released binary left it.
func (r release) restore(t *testing.T, fixture, folder string) {
	t.Helper()
	must(t, os.CopyFS(folder, os.DirFS(r.fixture(fixture))))
}

// runReleased runs the released binary in the user's project, and returns its standard output.
func (u user) runReleased(t *testing.T, args ...string) string {
	t.Helper()
	var messages strings.Builder
	cmd := exec.CommandContext(t.Context(), *binary, args...)
	cmd.Dir, cmd.Stderr = u.project, &messages
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &messages)
	}
	return string(output)
}

const (
	allowedUID = "5d0c1f6e-0000-4000-8000-000000000001"

	// module exports an empty _start.
	module = "\x00asm\x01\x00\x00\x00" + "\x01\x04\x01\x60\x00\x00" + "\x03\x02\x01\x00" +
		"\x07\x0a\x01\x06_start\x00\x00" + "\x0a\x04\x01\x02\x00\x0b"

	// A fake go command "compiles" program, since a real one would take a megabyte.
	program = "not a real program"
	fakeGo  = `#!/bin/sh
[ "$1" = list ] && exec echo '{"Name": "main", "ImportPath": "example.com/server", "Dir": "'"$PWD"'"}'
while [ $# -gt 0 ] && [ "$1" != -o ]; do shift; done
[ $# -gt 0 ] && echo ` + program + ` >"$2/server"
`

	// No command writes these settings, but `devload allow` rewrites the file that holds them.
	sshSettings = "version: 1\nssh:\n  user: stored-user\n  targets: {wasm-node: stored-target.invalid}\n"
)

// writeBuildFixtures has the released binary build the project and allow the cluster.
func writeBuildFixtures(t *testing.T, r release) {
	t.Helper()
	u := newUser(t, allowedUID)
	writeFile(t, filepath.Join(u.project, "module.wasm"), module)
	writeFile(t, filepath.Join(u.programs, "go"), fakeGo)
	writeFile(t, filepath.Join(u.storedFolders()["config"], "config.yaml"), sshSettings)
	writeFile(t, r.fixture("build.json"), u.runReleased(t, "build", "--platform=linux/amd64", "-o", "json"))
	u.runReleased(t, "allow")
	for fixture, folder := range u.storedFolders() {
		r.keep(t, fixture, folder)
	}
}
