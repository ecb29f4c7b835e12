package krustlet

import (
	"cmp"
	"context"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
)

// remoteModules is the files of a krustlet behind a shell.
type remoteModules struct {
	shell     shell.Runner
	root      string
	needsSudo bool
}

// Open returns the store of the krustlet behind a shell. An empty dataDir means where krustlet's own settings say.
func Open(ctx context.Context, sh shell.Runner, dataDir string) (*Store, error) {
	const step = "look for krustlet's data"
	said, err := sh.Run(ctx, `echo "$HOME"; echo "$KRUSTLET_DATA_DIR"; cat "$HOME/`+configFile+`" 2>/dev/null; true`)
	lines := strings.SplitN(string(said), "\n", 3)
	if err != nil || len(lines) < 3 {
		return nil, store.Failed(step, cmp.Or(err, io.ErrUnexpectedEOF))
	}
	home, variable, config := lines[0], lines[1], lines[2]
	folder := dataFolder(dataDir, variable, []byte(config))
	holdsData := shell.Command("test", "-d", folder)
	if folder == "" {
		folder = path.Join(home, ".krustlet")
		holdsData = shell.Command("cd", folder) + ` && { [ "$(ls -A)" != config ] || [ -e ` + certificateFile + ` ]; }`
	}
	_, err = sh.Run(ctx, holdsData)
	if shell.IsExit(err) {
		return nil, errNoData(folder)
	}
	if err != nil {
		return nil, store.Failed(step, err)
	}
	_, notWritable := sh.Run(ctx, shell.Command("test", "-w", folder))
	return &Store{remoteModules{shell: sh, root: path.Join(folder, moduleStore), needsSudo: notWritable != nil}}, nil
}

func (remoteModules) Close() {}

// creatingStore runs a script in the store's folder, which it makes first.
func (r remoteModules) creatingStore(script shell.Script) shell.Script {
	enter := shell.Command("mkdir", "-p", "--", r.root) + " && " + shell.Command("cd", "--", r.root)
	return r.privileged(enter + " && " + script)
}

// ifStoreExists runs a script in the store's folder, and does nothing if there is none.
func (r remoteModules) ifStoreExists(script shell.Script) shell.Script {
	isMissing := shell.Command("test", "!", "-d", r.root)
	return r.privileged(isMissing + " || { " + shell.Command("cd", "--", r.root) + " && " + script + "; }")
}

func (r remoteModules) privileged(script shell.Script) shell.Script {
	if r.needsSudo {
		return shell.Command("sudo", "-n", "sh", "-c", string(script))
	}
	return script
}

func (r remoteModules) List(ctx context.Context) ([]string, error) {
	// What cannot be read, or is removed meanwhile, is not listed.
	const listing = "{ find . -name " + moduleFile + " -exec ls -1t {} + 2>/dev/null; true; }"
	said, err := r.shell.Run(ctx, r.ifStoreExists(listing))
	var folders []string
	for line := range strings.Lines(string(said)) {
		folders = append(folders, path.Dir(strings.TrimSpace(line)))
	}
	return folders, shell.LastLine(err)
}

func (r remoteModules) Digests(ctx context.Context, folders []string) (map[string]digest.Digest, error) {
	var files []string
	for _, folder := range folders {
		files = append(files, path.Join(folder, moduleFile))
	}
	names := shell.Command(files...)
	hashing := "{ sha256sum " + names + " || shasum -a 256 " + names + " || true; } 2>/dev/null"
	said, err := r.shell.Run(ctx, r.ifStoreExists(hashing))
	held := map[string]digest.Digest{}
	for line := range strings.Lines(string(said)) {
		fields := strings.Fields(line)
		if len(fields) == 2 {
			held[path.Dir(fields[1])] = digest.NewDigestFromEncoded(digest.SHA256, fields[0])
		}
	}
	return held, shell.LastLine(err)
}

// replace writes the output of a command to a draft, and renames that to the folder's module if the check passes.
func replace(folder string, write, check shell.Script) shell.Script {
	return shell.Command("mkdir", "-p", folder) +
		" && { draft=" + shell.Command(draftIn(folder)) + "; " +
		write + ` >"$draft"` +
		" && " + check +
		" && " + shell.Command("rm", "-f", path.Join(folder, digestFile)) +
		` && mv "$draft" ` + shell.Command(path.Join(folder, moduleFile)) +
		` || { rm -f "$draft"; false; }; }`
}

func (r remoteModules) Put(ctx context.Context, folder string, module ociarchive.Layer) error {
	size := strconv.FormatInt(module.Size, 10)
	// The size is checked, since head also succeeds when the connection breaks off.
	isWhole := shell.Script(`[ $(wc -c <"$draft") -eq ` + size + " ]")
	script := replace(folder, shell.Command("head", "-c", size), isWhole)
	_, err := r.shell.Feed(ctx, r.creatingStore(script), module.Copy)
	return shell.LastLine(err)
}

func (r remoteModules) Copy(ctx context.Context, from, to string) error {
	script := replace(to, shell.Command("cat", path.Join(from, moduleFile)), "true")
	_, err := r.shell.Run(ctx, r.creatingStore(script))
	return shell.LastLine(err)
}

func (r remoteModules) Remove(ctx context.Context, folder string) error {
	files := shell.Command("rm", "-f", path.Join(folder, digestFile), path.Join(folder, moduleFile))
	emptyFolder := shell.Command("rmdir", folder)
	_, err := r.shell.Run(ctx, r.ifStoreExists(files+" && { "+emptyFolder+" || true; }"))
	return shell.LastLine(err)
}
