package krustlet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/format/ociarchive"
)

// localModules goes through os.Root, so that no link leads out of the data folder.
type localModules struct{ root *os.Root }

// OpenLocal returns the store of a krustlet on this machine. An empty dataDir means where its own settings say.
func OpenLocal(dataDir string) (*Store, error) {
	home, _ := os.UserHomeDir()
	config, _ := os.ReadFile(filepath.Join(home, configFile))
	folder := dataFolder(dataDir, os.Getenv("KRUSTLET_DATA_DIR"), config)
	if folder == "" {
		folder = filepath.Join(home, ".krustlet")
		if holdsOnlySettings(folder) {
			return nil, errNoData(folder)
		}
	}
	root, err := os.OpenRoot(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoData(folder)
	}
	if err != nil {
		return nil, err
	}
	return &Store{localModules{root}}, nil
}

func holdsOnlySettings(folder string) bool {
	entries, _ := os.ReadDir(folder)
	_, noCertificate := os.Stat(filepath.Join(folder, certificateFile))
	return noCertificate != nil && len(entries) == 1 && entries[0].Name() == "config"
}

// List leaves out what cannot be read.
func (l localModules) List(context.Context) ([]string, error) {
	written := map[string]time.Time{}
	_ = fs.WalkDir(l.root.FS(), moduleStore, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == moduleFile {
			if info, err := entry.Info(); err == nil {
				written[path.Dir(strings.TrimPrefix(name, moduleStore+"/"))] = info.ModTime()
			}
		}
		return nil
	})
	latestFirst := func(a, b string) int { return written[b].Compare(written[a]) }
	return slices.SortedFunc(maps.Keys(written), latestFirst), nil
}

func (l localModules) Close() { _ = l.root.Close() }

func (l localModules) Digests(_ context.Context, folders []string) (map[string]digest.Digest, error) {
	held := map[string]digest.Digest{}
	for _, folder := range folders {
		if module, err := l.root.Open(path.Join(moduleStore, folder, moduleFile)); err == nil {
			held[folder], _ = digest.FromReader(module) // One that cannot be read is written again.
			_ = module.Close()
		}
	}
	return held, nil
}

func (l localModules) Put(_ context.Context, folder string, module ociarchive.Layer) error {
	folder = path.Join(moduleStore, folder)
	if err := l.root.MkdirAll(folder, 0o755); err != nil {
		return fmt.Errorf("%w; run devload as the user that krustlet runs as", err)
	}
	name := draftIn(folder)
	draft, err := l.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = l.root.Remove(name) }() // It is gone after the rename.
	if err := errors.Join(module.Copy(draft), draft.Close()); err != nil {
		return err
	}
	if err := l.root.RemoveAll(path.Join(folder, digestFile)); err != nil {
		return err
	}
	return l.root.Rename(name, path.Join(folder, moduleFile))
}

// Copy makes no hard link, since krustlet's own pull writes a module in place.
func (l localModules) Copy(ctx context.Context, from, to string) error {
	module, err := l.root.Open(path.Join(moduleStore, from, moduleFile))
	if err != nil {
		return err
	}
	defer module.Close()
	return l.Put(ctx, to, ociarchive.Layer{Copy: func(to io.Writer) error {
		_, err := io.Copy(to, module)
		return err
	}})
}

func (l localModules) Remove(_ context.Context, folder string) error {
	folder = path.Join(moduleStore, folder)
	defer func() { _ = l.root.Remove(folder) }() // It stays if another repository is below it.
	return errors.Join(
		l.root.RemoveAll(path.Join(folder, digestFile)),
		l.root.RemoveAll(path.Join(folder, moduleFile)),
	)
}
