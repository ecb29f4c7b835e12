package cache

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

func put(t *testing.T, c Cache, content string, age time.Duration) ocispec.Descriptor {
	t.Helper()
	blob, err := c.PutBytes("", []byte(content))
	if err := errors.Join(err, os.Chtimes(c.Path(blob.Digest), time.Time{}, time.Now().Add(-age))); err != nil {
		t.Error(err)
	}
	return blob
}

func TestWritersAtOnceAndOneThatFails(t *testing.T) {
	c, content := Cache{t.TempDir()}, strings.Repeat("x", 1<<20)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() { put(t, c, content, 0) })
	}
	if _, err := c.Put("", func(io.Writer) error { return io.ErrUnexpectedEOF }); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
	writers.Wait()
	entries, _ := os.ReadDir(c.blobs())
	if held, _ := os.ReadFile(c.Path(digest.FromString(content))); string(held) != content || len(entries) != 1 {
		t.Errorf("%d bytes in %d files", len(held), len(entries))
	}
}

func TestTrimTakesTheLeastRecentlyUsed(t *testing.T) {
	c := Cache{t.TempDir()}
	oldest := put(t, c, "1111", 4*time.Hour)
	kept := put(t, c, "2222", 5*time.Hour)
	used := put(t, c, "3333", 6*time.Hour)
	newer := put(t, c, "4444", time.Hour)
	fresh := put(t, c, "5555", 0)
	draft := filepath.Join(c.blobs(), draftPrefix+"of-a-killed-run")
	if err := os.Rename(c.Path(put(t, c, "", 2*time.Hour).Digest), draft); err != nil {
		t.Fatal(err)
	}
	c.Keep(used)
	keep := func(blob digest.Digest) bool { return blob == kept.Digest }
	planned := c.Trim(16, keep, true)
	freed := c.Trim(16, keep, false)
	if planned != 4 || freed != 4 || c.Keep(oldest) {
		t.Errorf("planned %d and freed %d bytes, want 4", planned, freed)
	}
	c.Trim(0, keep, false)
	if _, err := os.Stat(draft); err == nil || c.Keep(newer) || !c.Keep(kept) || !c.Keep(used) || !c.Keep(fresh) {
		t.Error("a trim to nothing must leave exactly what is kept or in use")
	}
}

func TestSmallFilesCountAsTheLeastSize(t *testing.T) {
	c := Cache{t.TempDir()}
	newest, middle, oldest := put(t, c, "1", 0), put(t, c, "2", time.Hour), put(t, c, "3", 2*time.Hour)
	Trimmer{Limit: 200, LeastSize: 100}.Trim(c.blobs())
	if !c.Keep(newest) || !c.Keep(middle) || c.Keep(oldest) {
		t.Error("exactly the oldest file must go")
	}
}
