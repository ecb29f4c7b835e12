//go:build unix

package engine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/docker/cli/cli/config"
)

// withOnlyPrograms leaves these shell scripts as the only programs on PATH, and no setting that chooses an engine.
func withOnlyPrograms(t *testing.T, scripts map[string]string) {
	t.Helper()
	folder := t.TempDir()
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(folder, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", folder)
	t.Setenv("XDG_RUNTIME_DIR", folder)
	for _, variable := range []string{
		"DOCKER_HOST", "DOCKER_CONTEXT", "CONTAINER_HOST", "CONTAINER_CONNECTION", kindVariable, namespaceVariable,
	} {
		t.Setenv(variable, "")
	}
	earlier := config.Dir()
	config.SetDir(folder)
	t.Cleanup(func() { config.SetDir(earlier) })
}

func wantOutcome(t *testing.T, got string, err error, want string) {
	t.Helper()
	if err != nil {
		got = "error: " + err.Error()
	}
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
