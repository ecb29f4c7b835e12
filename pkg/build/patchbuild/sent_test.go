package patchbuild

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/engine"
)

// folderJob builds a folder with a builder that only reports its context keys.
type folderJob struct {
	*Job
	t *testing.T
}

func newFolderJob(t *testing.T) folderJob {
	t.Helper()
	folder, store := t.TempDir(), cache.Cache{Folder: t.TempDir()}
	f := folderJob{t: t, Job: &Job{
		docker: &engine.Engine{}, cache: store, key: digest.FromString("key"),
		build: engine.Build{Context: folder, Dockerfile: filepath.Join(folder, "Dockerfile")},
	}}
	f.must(os.MkdirAll(filepath.Dir(store.DraftPath()), 0o700))
	return f
}

func (f folderJob) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f folderJob) path(name string) string { return filepath.Join(f.build.Context, name) }

// write gives the file that time, unless it is zero. It first waits, since file systems keep coarse clocks.
func (f folderJob) write(name, content string, modified time.Time) {
	f.t.Helper()
	time.Sleep(20 * time.Millisecond)
	f.must(os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
	f.must(os.WriteFile(f.path(name), []byte(content), 0o644))
	f.must(os.Chtimes(f.path(name), modified, modified))
}

// lastKey makes a whole build, and returns the key of the builder's last run.
func (f folderJob) lastKey(meanwhile func()) (key string) {
	f.t.Helper()
	_, err := f.runBuildKit(f.t.Context(), func(_ io.Writer, contextKey string) (digest.Digest, error) {
		if key == "" && meanwhile != nil {
			meanwhile()
		}
		key = contextKey
		return "", nil
	}, io.Discard, nil)
	f.must(err)
	return key
}

func TestWhichEditsMakeBuildKitReadAgain(t *testing.T) {
	var now time.Time
	fixed := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		edit       func(folderJob)
		readsAgain bool
	}{
		"none":             {edit: func(folderJob) {}},
		"an ordinary save": {edit: func(f folderJob) { f.write("sub/a", "2", now) }},
		"a new old file":   {edit: func(f folderJob) { f.write("sub/c", "2", fixed) }},
		"a removal":        {edit: func(f folderJob) { f.must(os.RemoveAll(f.path("sub"))) }},
		"an ignored file":  {edit: func(f folderJob) { f.write("ignored", "2", fixed) }},

		"the same size and time": {func(f folderJob) { f.write("sub/a", "2", fixed) }, true},
		"another file's place":   {func(f folderJob) { f.must(os.Rename(f.path("sub/b"), f.path("sub/a"))) }, true},
		"a folder's mode":        {func(f folderJob) { f.must(os.Chmod(f.path("sub"), 0o700)) }, true},
		"a return after a build that may have sent nothing": {func(f folderJob) {
			f.must(os.Remove(f.path("sub/a")))
			f.lastKey(nil)
			f.write("sub/a", "2", fixed)
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFolderJob(t)
			for name, content := range map[string]string{"sub/a": "1", "sub/b": "3", ".dockerignore": "ignored"} {
				f.write(name, content, fixed)
			}
			f.write("ignored", "1", fixed)
			before := f.lastKey(nil)
			c.edit(f)
			after := f.lastKey(nil)
			if (after != before) != c.readsAgain || f.lastKey(nil) != after {
				t.Errorf("the key went from %s to %s, and then to %s", before, after, f.lastKey(nil))
			}
		})
	}
}

func TestAFileThatGetsItsTimeBackDuringTheBuildIsReadAgain(t *testing.T) {
	f, fixed := newFolderJob(t), time.Now().Add(-time.Hour)
	f.write("a", "1", fixed)
	before := f.lastKey(nil)
	f.write("a", "2", time.Time{})
	if f.lastKey(func() { f.must(os.Chtimes(f.path("a"), fixed, fixed)) }) == before {
		t.Error("the build has kept its key")
	}
}

func TestAnEmptyIgnoreFileOfTheDockerfileIsInDoubt(t *testing.T) {
	f := newFolderJob(t)
	f.write("Dockerfile", "FROM scratch\nCOPY . /\n", time.Time{})
	f.write("Dockerfile.dockerignore", "", time.Time{})
	f.must(f.readSettings(t.Context()))
	f.write(".dockerignore", ".env\n", time.Time{})
	if err := f.readSettings(t.Context()); err == nil || !strings.Contains(err.Error(), "is empty") {
		t.Errorf("got %v, want a refusal", err)
	}
	f.write("Dockerfile.dockerignore", "# Nothing.\n", time.Time{})
	f.must(f.readSettings(t.Context()))
}

func TestAWholeBuildThatMayLackAnEditIsNotPatched(t *testing.T) {
	f := newFolderJob(t)
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData"} {
		t.Setenv(variable, t.TempDir())
	}
	f.write("Dockerfile", "FROM scratch\n", time.Time{})
	j := New(t.Context(), f.docker, f.build, Options{Key: "app:dev"})
	writer, err := newTableWriter(j.cache)
	f.must(err)
	defer writer.discard()
	firstVersion := digest.FromString("whole build 1\n" + f.build.Context + "\napp:dev")
	f.must(writer.commit(j.cache.NotePath(firstVersion), []byte(`{"refusal": "it has been read"}`)))
	if _, err := j.Plan(t.Context()); !errors.Is(err, ErrNoWholeBuild) {
		t.Errorf("got %v, want %v", err, ErrNoWholeBuild)
	}
}
