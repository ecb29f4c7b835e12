//go:build linux

package projects

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func TestEachEditReplacesTheLastMark(t *testing.T) {
	for _, kind := range All {
		if kind.Name == Operator.Name {
			continue // Its files exist only once they are fetched.
		}
		files, err := fs.Sub(recipes, path.Join("recipes", kind.Name, "project"))
		if err != nil {
			t.Fatal(err)
		}
		edited := (&Project{Kind: kind}).At(t.TempDir())
		if err := os.CopyFS(edited.Dir, files); err != nil {
			t.Fatal(err)
		}
		for _, mark := range []string{"mark-1", "mark-2"} {
			if err := edited.Edit(mark); err != nil {
				t.Fatal(err)
			}
		}
		before, _ := fs.ReadFile(files, kind.EditedFile) // The edits have shown that it exists.
		after, err := os.ReadFile(filepath.Join(edited.Dir, kind.EditedFile))
		if want := strings.Replace(string(before), FirstMark, "mark-2", 1); err != nil || string(after) != want {
			t.Errorf("%s: got %q and %v, want %q", kind.Name, after, err, want)
		}
	}
}
