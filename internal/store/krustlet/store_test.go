//go:build unix

package krustlet

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/atomicfile"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var app = store.Wanted{
	Name:      "docker.io/library/app:dev",
	Ref:       "docker.io/library/app:devload-1",
	ID:        digest.FromString("new"),
	Spellings: []string{"app"},
}

func batchOf(content string, failure error) store.Batch {
	write := func(to io.Writer) error {
		if failure != nil {
			return failure
		}
		_, err := io.WriteString(to, content)
		return err
	}
	return store.Batch{
		Images: []store.Image{{Wanted: app}},
		Layers: []ociarchive.Layer{{Digest: digest.FromString(content), Size: int64(len(content)), Copy: write}},
	}
}

func TestStoreHereAndBehindAShell(t *testing.T) {
	t.Run("here", func(t *testing.T) { testStore(t, OpenLocal) })
	t.Run("shell", func(t *testing.T) {
		admitAll := func(context.Context, shell.Run) error { return nil }
		sh := shell.New(shell.Program("sh"), admitAll)
		defer sh.Close()
		testStore(t, func(folder string) (*Store, error) { return Open(t.Context(), sh, folder) })
	})
}

func testStore(t *testing.T, open func(dataDir string) (*Store, error)) {
	t.Helper()
	data := filepath.Join(t.TempDir(), "it's $data")
	if _, err := open(data); err == nil {
		t.Error("a folder that is not there was accepted")
	}
	stale := filepath.Join(data, moduleStore, "app/dev", digestFile)
	must(t, atomicfile.Write(stale, []byte("sha256:old"), 0o600))
	modules, err := open(data)
	must(t, err)
	defer modules.Close()

	wanted := []store.Wanted{app}
	transaction := modules.Begin(store.State{})
	if transaction.Commit(t.Context(), batchOf("new", io.ErrUnexpectedEOF)) == nil {
		t.Error("a broken stream was accepted")
	}
	if state, _ := modules.Probe(t.Context(), wanted); state.Names[app.Ref] != "" {
		t.Errorf("a broken stream left %v", state.Names)
	}
	must(t, transaction.Commit(t.Context(), batchOf("new", nil)))
	wantRenewToSetTheTime(t, modules, filepath.Join(data, moduleStore, "app/devload-1", moduleFile))
	must(t, transaction.Tag(t.Context(), []store.Image{{Wanted: app}}))
	state, err := modules.Probe(t.Context(), wanted)
	typed, _ := os.ReadFile(filepath.Join(filepath.Dir(stale), moduleFile))
	_, staleErr := os.Stat(stale)
	if err != nil || state.Names[app.Name] != app.ID || string(typed) != "new" || staleErr == nil {
		t.Errorf("the store has %v and %q: %v", state.Names, typed, err)
	}

	listed, err := modules.List(t.Context())
	must(t, err)
	// A removal must not depend on what the same connection has listed.
	another, err := open(data)
	must(t, err)
	defer another.Close()
	must(t, another.Remove(t.Context(), []string{app.Ref}))
	if left, _ := modules.files.List(t.Context()); len(listed) != 2 || len(left) != 2 {
		t.Errorf("of %v, removing the reference left %v", listed, left)
	}
	for _, hostile := range []string{"../../app:dev", "/etc/app:dev", "app:..", "app@sha256:12"} {
		if _, err := modules.Probe(t.Context(), []store.Wanted{{Name: hostile, Ref: app.Ref}}); err == nil {
			t.Errorf("the name %q was accepted", hostile)
		}
	}
}

func wantRenewToSetTheTime(t *testing.T, modules *Store, module string) {
	t.Helper()
	must(t, os.Chtimes(module, time.Time{}, time.Unix(1, 0)))
	must(t, modules.Renew(t.Context(), []store.Wanted{app}))
	if info, err := os.Stat(module); err != nil || info.ModTime().Unix() == 1 {
		t.Errorf("Renew left the module's time: %v", err)
	}
}

// droppedShell answers one script, and then has lost its connection.
type droppedShell struct {
	shell.Runner
	used bool
}

func (d *droppedShell) Run(context.Context, shell.Script) ([]byte, error) {
	if d.used {
		return nil, io.ErrClosedPipe
	}
	d.used = true
	return []byte("/home/a\n\n"), nil
}

func TestLostConnectionIsNotAMissingDataFolder(t *testing.T) {
	if _, err := Open(t.Context(), &droppedShell{}, ""); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
