package build

import (
	"os"
	"path/filepath"
	"testing"
)

func TestWhatEveryEngineIgnoresIsNoInput(t *testing.T) {
	folder := t.TempDir()
	skipsAfter := func(ignoreFile, patterns string) bool {
		if err := os.WriteFile(filepath.Join(folder, ignoreFile), []byte(patterns), 0o600); err != nil {
			t.Fatal(err)
		}
		return (&Dockerfile{Context: folder}).Inputs(t.Context(), false).Skips(filepath.Join(folder, "app.log"), false)
	}
	if !skipsAfter(".containerignore", "*.log\n") {
		t.Error("a file that the only ignore file lists is an input")
	}
	if skipsAfter(".dockerignore", "other\n") {
		t.Error("a file that Docker takes is no input")
	}
}
