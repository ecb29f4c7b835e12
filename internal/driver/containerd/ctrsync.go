package containerd

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/driver/store"
)

// ctr cannot unpack into a container, and the node's tar would follow the container's links to the node's own files.
// So the files are unpacked in a temporary folder, under numbers, and moved into place one by one. Each step first
// enters its folder and proves that no link has led there. From then on it uses only the last part of the path.
const syncPrologue = `enter() { cd -P "$root$1" && [ "$(pwd -P)" = "$root$1" ] || ` +
	`{ echo "$1/ is a link, or is missing" >&2; return 1; }; }; ` +
	`gone() { [ ! -e "$root$1" ] || { enter "$1" && rm -rf "./$2"; }; }; ` +
	`file() { enter "$1" && rm -rf "./$2" && mv -T "$stage/$3" "./$2"; }; ` +
	`folder() { enter "$1" && { [ -d "./$2" ] && [ ! -L "./$2" ] || { rm -f "./$2" && mkdir "./$2"; }; } && ` +
	`enter "$1/$2" && chown "$3" . && chmod "$4" .; }; `

// mostSyncSteps keeps the script, which starts programs for each, quicker than a new pod.
const mostSyncSteps = 500

// WriteInto implements store.Store.
func (c *Ctr) WriteInto(ctx context.Context, container string, layer []byte) error {
	staged, steps, err := stage(layer)
	if err != nil {
		return store.Failed(syncStep, err)
	}
	// The input is read first, whatever fails later, since the shell would take the rest of it for a command.
	script := shell.Script(`(stage=$(mktemp -d) || { `+string(readExactly(len(staged)))+` >/dev/null; exit 1; }; `) +
		`trap 'rm -rf "$stage"' EXIT; ` + readExactly(len(staged)) + ` >"$stage/all" && ` +
		`tar -xpf "$stage/all" -C "$stage" --numeric-owner || exit; ` +
		`root=$(` + shell.Command("grep", "-m1", "-o", " /[^ ]*/"+rootOfTask(container), "/proc/self/mountinfo") +
		`) || ` +
		`{ echo "its files are not mounted" >&2; exit 1; }; root=${root# }; ` +
		syncPrologue + inTurn(steps) + ")"
	_, err = c.shell.Feed(ctx, script, func(to io.Writer) error {
		_, err := to.Write(staged)
		return err
	})
	return store.Failed(syncStep, shell.LastLine(err))
}

func readExactly(size int) shell.Script { return shell.Command("head", "-c", strconv.Itoa(size)) }

// stage returns an archive of the layer's files and links under numbers, and the steps that put the layer in place.
func stage(layer []byte) (staged []byte, steps []shell.Script, _ error) {
	var packed bytes.Buffer
	from, to := tar.NewReader(bytes.NewReader(layer)), tar.NewWriter(&packed)
	for len(steps) <= mostSyncSteps {
		header, err := from.Next()
		if errors.Is(err, io.EOF) {
			err := to.Close()
			return packed.Bytes(), steps, err
		}
		if err != nil {
			return nil, nil, err
		}
		folder, name := path.Split(path.Clean("/" + header.Name))
		folder = strings.TrimSuffix(folder, "/")
		if removed, isWhiteout := strings.CutPrefix(name, ".wh."); isWhiteout {
			steps = append(steps, shell.Command("gone", folder, removed))
			continue
		}
		if header.Typeflag == tar.TypeDir {
			owner := fmt.Sprint(header.Uid, ":", header.Gid)
			steps = append(steps, shell.Command("folder", folder, name, owner, fmt.Sprintf("%05o", header.Mode)))
			continue
		}
		header.Name = strconv.Itoa(len(steps))
		steps = append(steps, shell.Command("file", folder, name, header.Name))
		if err := to.WriteHeader(header); err != nil {
			return nil, nil, err
		}
		if _, err := io.Copy(to, from); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, fmt.Errorf("more than %d files are too many for a node without containerd's API", mostSyncSteps)
}
