package noderuntime

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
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

	"github.com/devload/devload/internal/driver/ociarchive"
	reach "github.com/devload/devload/internal/driver/shell"
)

// krustletConfig is in the home folder, wherever the data is.
const krustletConfig = ".krustlet/config/config.json"

// krustletCertificate is made in the data folder. A ~/.krustlet with only other settings is not that folder.
const krustletCertificate = "config/krustlet.crt"

// dataFolder follows krustlet's own order: its flag, its variable, its file. Empty means the default.
func dataFolder(flag, variable string, configFile []byte) string {
	var config struct {
		DataDir string `json:"dataDir"`
	}
	_ = json.Unmarshal(configFile, &config) // There need be no file.
	return cmp.Or(flag, variable, config.DataDir)
}

func errNoData(folder string) error {
	return fmt.Errorf("krustlet's data is not in %s; pass its --data-dir as --krustlet-data-dir", folder)
}

// localModules goes through os.Root, so that no link leads out of the data folder.
type localModules struct{ root *os.Root }

// OpenLocalModules opens the store of a krustlet on this machine.
func OpenLocalModules(flag string) (ModuleFiles, error) {
	home, _ := os.UserHomeDir()
	config, _ := os.ReadFile(filepath.Join(home, krustletConfig))
	folder := dataFolder(flag, os.Getenv("KRUSTLET_DATA_DIR"), config)
	if folder == "" {
		folder = filepath.Join(home, ".krustlet")
		entries, _ := os.ReadDir(folder)
		if _, err := os.Stat(filepath.Join(folder, krustletCertificate)); err != nil && len(entries) == 1 && entries[0].Name() == "config" {
			return nil, errNoData(folder)
		}
	}
	root, err := os.OpenRoot(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoData(folder)
	}
	return localModules{root}, err
}

func (l localModules) List(context.Context) (folders []string, _ error) {
	written := map[string]time.Time{}
	_ = fs.WalkDir(l.root.FS(), moduleStore, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == moduleFile {
			if info, err := entry.Info(); err == nil {
				written[path.Dir(strings.TrimPrefix(name, moduleStore+"/"))] = info.ModTime()
			}
		}
		return nil // What cannot be read is not listed.
	})
	return slices.SortedFunc(maps.Keys(written), func(a, b string) int { return written[b].Compare(written[a]) }), nil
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
	name := path.Join(folder, ".devload-"+rand.Text())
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
	return errors.Join(l.root.RemoveAll(path.Join(folder, digestFile)), l.root.RemoveAll(path.Join(folder, moduleFile)))
}

// remoteModules is the store of a krustlet behind a shell.
type remoteModules struct {
	Shell
	store string
	sudo  bool
}

// OpenRemoteModules finds the store, and returns files that own the shell.
func OpenRemoteModules(ctx context.Context, shell Shell, flag string) (ModuleFiles, error) {
	said, err := shell.Run(ctx, `echo "$HOME"; echo "$KRUSTLET_DATA_DIR"; cat "$HOME/`+krustletConfig+`" 2>/dev/null; true`)
	lines := strings.SplitN(string(said), "\n", 3)
	if err != nil || len(lines) < 3 {
		return nil, failed("look for krustlet's data", cmp.Or(err, io.ErrUnexpectedEOF))
	}
	folder := dataFolder(flag, lines[1], []byte(lines[2]))
	isData := reach.Command("test", "-d", folder)
	if folder == "" {
		folder = path.Join(lines[0], ".krustlet")
		isData = reach.Command("cd", folder) + ` && { [ "$(ls -A)" != config ] || [ -e ` + krustletCertificate + ` ]; }`
	}
	_, err = shell.Run(ctx, isData)
	if scriptFailed(err) {
		return nil, errNoData(folder)
	}
	if err != nil {
		return nil, failed("look for krustlet's data", err)
	}
	_, err = shell.Run(ctx, reach.Command("test", "-w", folder))
	return remoteModules{Shell: shell, store: path.Join(folder, moduleStore), sudo: err != nil}, nil
}

func (r remoteModules) List(ctx context.Context) (folders []string, _ error) {
	// What cannot be read, or is removed meanwhile, is not listed.
	said, err := r.Run(ctx, r.inStore(false, "{ find . -name "+moduleFile+" -exec ls -1t {} + 2>/dev/null; true; }"))
	for line := range strings.Lines(string(said)) {
		folders = append(folders, path.Dir(strings.TrimSpace(line)))
	}
	return folders, tidy(err)
}

// inStore makes the store for a script that writes. One that only reads is left out if there is none.
func (r remoteModules) inStore(writes bool, script reach.Script) reach.Script {
	if script = reach.Command("cd", "--", r.store) + " && " + script; writes {
		script = reach.Command("mkdir", "-p", "--", r.store) + " && " + script
	} else {
		script = reach.Command("test", "!", "-d", r.store) + " || { " + script + "; }"
	}
	if r.sudo {
		return reach.Command("sudo", "-n", "sh", "-c", string(script))
	}
	return script
}

func (r remoteModules) Digests(ctx context.Context, folders []string) (map[string]digest.Digest, error) {
	var files []string
	for _, folder := range folders {
		files = append(files, path.Join(folder, moduleFile))
	}
	names := reach.Command(files...)
	said, err := r.Run(ctx, r.inStore(false, "{ sha256sum "+names+" || shasum -a 256 "+names+" || true; } 2>/dev/null"))
	held := map[string]digest.Digest{}
	for line := range strings.Lines(string(said)) {
		if fields := strings.Fields(line); len(fields) == 2 {
			held[path.Dir(fields[1])] = digest.NewDigestFromEncoded(digest.SHA256, fields[0])
		}
	}
	return held, tidy(err)
}

// replace writes a draft with the command, and renames it if the check passes.
func replace(folder string, write, check reach.Script) reach.Script {
	return reach.Command("mkdir", "-p", folder) + " && { draft=" + reach.Command(path.Join(folder, ".devload-"+rand.Text())) + "; " +
		write + ` >"$draft" && ` + check + " && " + reach.Command("rm", "-f", path.Join(folder, digestFile)) +
		` && mv "$draft" ` + reach.Command(path.Join(folder, moduleFile)) + ` || { rm -f "$draft"; false; }; }`
}

func (r remoteModules) Put(ctx context.Context, folder string, module ociarchive.Layer) error {
	size := fmt.Sprint(module.Size)
	// head also succeeds when the connection breaks off.
	whole := reach.Script(`[ $(wc -c <"$draft") -eq ` + size + " ]")
	_, err := r.Feed(ctx, r.inStore(true, replace(folder, reach.Command("head", "-c", size), whole)), module.Copy)
	return tidy(err)
}

func (r remoteModules) Copy(ctx context.Context, from, to string) error {
	_, err := r.Run(ctx, r.inStore(true, replace(to, reach.Command("cat", path.Join(from, moduleFile)), "true")))
	return tidy(err)
}

func (r remoteModules) Remove(ctx context.Context, folder string) error {
	_, err := r.Run(ctx, r.inStore(false, reach.Command("rm", "-f", path.Join(folder, digestFile), path.Join(folder, moduleFile))+" && { "+reach.Command("rmdir", folder)+" || true; }"))
	return tidy(err)
}
