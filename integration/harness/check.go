//go:build linux

package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/integration/lab/process"
)

// Check ends the test if there is an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Output runs a command that must succeed, and returns its standard output without surrounding space.
func Output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	text, err := process.Output(cmd)
	Check(t, err)
	return text
}

// Eventually repeats the attempt until it succeeds, and ends the test if that takes too long.
func Eventually(t *testing.T, attempt func() error) {
	t.Helper()
	Check(t, process.Retry(t.Context(), 90*time.Second, attempt))
}

// WriteFile also makes the folders above the file.
func WriteFile(t *testing.T, path, content string) {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, os.WriteFile(path, []byte(content), 0o644))
}

// ReadFile returns the content of a file that must exist.
func ReadFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	Check(t, err)
	return string(data)
}

// WantText checks that the text contains each part.
func WantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// WantEqual checks a value. What names it in the failure's message.
func WantEqual[Value comparable](t *testing.T, what string, got, want Value) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// ReadYAML decodes a file.
func ReadYAML[Document any](t *testing.T, path string) (document Document) {
	t.Helper()
	Check(t, yaml.Unmarshal([]byte(ReadFile(t, path)), &document))
	return document
}
