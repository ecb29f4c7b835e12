//go:build integration

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

var theLab *lab.Lab

func TestMain(m *testing.M) {
	var err error
	if ownDocker != nil {
		theLab, err = useOwnDocker()
	} else {
		theLab, err = lab.Current()
	}
	if err != nil && os.Getenv(contextVariable) == "" {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	text, err := process.Output(cmd)
	check(t, err)
	return text
}

func docker(t *testing.T, args ...string) string {
	t.Helper()
	return output(t, theLab.Engine.Docker(t.Context(), args...))
}

func eventually(t *testing.T, attempt func() error) {
	t.Helper()
	check(t, process.Retry(t.Context(), 90*time.Second, attempt))
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o644))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func wantEqual[Value comparable](t *testing.T, what string, got, want Value) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func folderIn(t *testing.T, parent string) string {
	t.Helper()
	folder, err := os.MkdirTemp(parent, "test") //nolint:usetesting // The parent matters.
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) }) // What is left goes with the lab.
	return folder
}
