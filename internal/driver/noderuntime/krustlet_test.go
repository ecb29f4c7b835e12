//go:build unix

package noderuntime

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
	"github.com/devload/devload/internal/driver/ociarchive"
	reach "github.com/devload/devload/internal/driver/shell"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func moduleArchive(content string, failure error) ociarchive.Archive {
	return ociarchive.Archive{Layers: []ociarchive.Layer{{Digest: digest.FromString(content), Size: int64(len(content)), Copy: func(to io.Writer) error {
		if failure != nil {
			return failure
		}
		_, err := io.WriteString(to, content)
		return err
	}}}}
}

func TestKrustletStoreHereAndBehindAShell(t *testing.T) {
	for name, open := range map[string]func(string) (ModuleFiles, error){
		"here": OpenLocalModules,
		"shell": func(folder string) (ModuleFiles, error) {
			admitAll := func(context.Context, func(reach.Script) ([]byte, error)) error { return nil }
			return OpenRemoteModules(t.Context(), reach.NewShell(reach.Program("sh"), admitAll), folder)
		},
	} {
		t.Run(name, func(t *testing.T) {
			data := filepath.Join(t.TempDir(), "it's $data")
			if _, err := open(data); err == nil {
				t.Error("a folder that is not there was accepted")
			}
			stale := filepath.Join(data, moduleStore, "app/dev", digestFile)
			must(t, atomicfile.Write(stale, []byte("sha256:old"), 0o600))
			files, err := open(data)
			must(t, err)
			store := &Krustlet{Files: files}
			defer store.Close()

			w := Wanted{Name: "docker.io/library/app:dev", Ref: "docker.io/library/app:devload-1", ID: digest.FromString("new"), Spellings: []string{"app"}}
			_, err = store.Survey(t.Context(), []Wanted{w})
			must(t, err)
			if store.Import(t.Context(), moduleArchive("new", io.ErrUnexpectedEOF)) == nil {
				t.Error("a broken stream was accepted")
			}
			if has, _ := store.Survey(t.Context(), []Wanted{w}); has.Names[w.Ref] != "" {
				t.Errorf("a broken stream left %v", has.Names)
			}
			must(t, store.Import(t.Context(), moduleArchive("new", nil)))
			wantStampToRenew(t, store, w.Ref, filepath.Join(data, moduleStore, "app/devload-1", moduleFile))
			must(t, store.Name(t.Context(), []ociarchive.Image{{Name: w.Name, Ref: w.Ref}}))
			has, err := store.Survey(t.Context(), []Wanted{w})
			typed, _ := os.ReadFile(filepath.Join(filepath.Dir(stale), moduleFile))
			if _, staleErr := os.Stat(stale); err != nil || has.Names[w.Name] != w.ID || string(typed) != "new" || staleErr == nil {
				t.Errorf("the store has %v and %q: %v", has.Names, typed, err)
			}
			listed, err := store.Inventory(t.Context())
			must(t, errors.Join(err, store.Remove(t.Context(), []string{w.Ref})))
			if left, _ := files.List(t.Context()); len(listed) != 2 || len(left) != 2 {
				t.Errorf("of %v, removing the reference left %v", listed, left)
			}
			for _, hostile := range []string{"../../app:dev", "/etc/app:dev", "app:..", "app@sha256:12"} {
				if _, err := store.Survey(t.Context(), []Wanted{{Name: hostile, Ref: w.Ref}}); err == nil {
					t.Errorf("the name %q was accepted", hostile)
				}
			}
		})
	}
}

func wantStampToRenew(t *testing.T, store *Krustlet, ref, module string) {
	t.Helper()
	must(t, os.Chtimes(module, time.Time{}, time.Unix(1, 0)))
	must(t, store.Stamp(t.Context(), []string{ref}))
	if info, err := os.Stat(module); err != nil || info.ModTime().Unix() == 1 {
		t.Errorf("the stamp left the module's time: %v", err)
	}
}

// droppedShell answers one script, and then has lost its connection.
type droppedShell struct {
	Shell
	used bool
}

func (d *droppedShell) Run(context.Context, reach.Script) ([]byte, error) {
	if d.used {
		return nil, io.ErrClosedPipe
	}
	d.used = true
	return []byte("/home/a\n\n"), nil
}

func TestLostConnectionIsNotAMissingDataFolder(t *testing.T) {
	if _, err := OpenRemoteModules(t.Context(), &droppedShell{}, ""); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
