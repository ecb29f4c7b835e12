package patchbuild

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/devload/devload/internal/base/filestamp"
)

// releasedRecord returns a copy of the record that commit d61e2fc wrote for `COPY src /src`.
func releasedRecord(t *testing.T) (path string) {
	t.Helper()
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS("../../../internal/suites/compat/testdata/d61e2fc/patch")); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(folder, "6ab02452b8275f481ba7dac85b2fd966b64af2678a8b078b84a456bdefe66128.note")
}

func TestReleasedRecordOpensWithItsFiles(t *testing.T) {
	last, err := openRecord(releasedRecord(t))
	if err != nil {
		t.Fatal(err)
	}
	defer last.close()
	const (
		engineID = "sha256:02af496ca1abfab679e85d263a430caf368c4d02bdcc6424a9c1c4bce57c7504"
		diffID   = "sha256:9b9e6f0b08b48b11f5016905cfc99a8f3f9aa30412ca59bccb51d3d35d465b37"
	)
	if last.EngineID != engineID || len(last.DiffIDs) != 1 || last.DiffIDs[0] != diffID ||
		last.Size != 17481 || last.Refusal != "" {
		t.Errorf("the whole build is %+v", last.wholeBuild)
	}
	dockerfile := settings{}
	dockerfile.add("the Dockerfile", "%s", "FROM scratch\nCOPY src /src\n")
	if got := last.Settings["the Dockerfile"]; got != dockerfile["the Dockerfile"] {
		t.Errorf("the Dockerfile's digest is %s, want %s", got, dockerfile["the Dockerfile"])
	}

	type file struct {
		kind filestamp.Kind
		mode fs.FileMode
		size int64
	}
	want := map[string]file{
		"src":         {folderKind, 0o755, 0},
		"src/link":    {linkKind, 0o777, int64(len("one.txt"))},
		"src/one.txt": {fileKind, 0o644, int64(len("one\n"))},
		"src/two.sh":  {fileKind, 0o755, int64(len("second\n"))},
	}
	got := map[string]file{}
	last.each("", func(path string, value []byte) {
		found := decodeStamp(value)
		if found.isFolder() {
			found.Size = 0 // It depends on the file system.
		}
		got[path] = file{found.Kind, found.Mode, found.Size}
		if slices.Contains([]int64{found.Modified, found.Changed, int64(found.Inode)}, 0) {
			t.Errorf("the stamp of %s is %+v, want times and an inode", path, found)
		}
	})
	if !maps.Equal(got, want) {
		t.Errorf("the files are %+v, want %+v", got, want)
	}
}
