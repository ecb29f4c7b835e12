package containerd

import (
	"archive/tar"
	"bytes"
	_ "embed"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/devload/devload/internal/driver/shell"
)

//go:embed syncshell.sh
var shellWriter string

// mostShellEdits keeps the script, which starts programs for each edit, quicker than a new pod.
const mostShellEdits = 500

// syncWithShell returns the command that runs syncshell.sh, and its input. The input is an archive of the script and of
// the files, named by number, which the node unpacks in a temporary folder of its own.
func syncWithShell(container string, edits []edit) (shell.Script, []byte, error) {
	if len(edits) > mostShellEdits {
		return "", nil, fmt.Errorf("more than %d files are too many for a node without perl", mostShellEdits)
	}
	var staged bytes.Buffer
	archive := tar.NewWriter(&staged)
	stage := func(header *tar.Header, content []byte) {
		header.Mode, header.Size = 0o600, int64(len(content))
		_ = archive.WriteHeader(header) // Its fields are valid, and a Buffer cannot fail.
		_, _ = archive.Write(content)
	}
	var script strings.Builder
	script.WriteString(strings.ReplaceAll(shellWriter, "\r", "")) // Git on Windows may have changed the line ends.
	for i, each := range edits {
		source := string(each.content)
		if each.action == putFile || each.action == overwrite {
			source = strconv.Itoa(i)
			stage(&tar.Header{Name: source, ModTime: each.header.ModTime}, each.content)
		}
		owner, mode := fmt.Sprint(each.header.Uid, ":", each.header.Gid), fmt.Sprintf("%05o", each.header.Mode)
		if each.action == remove {
			fmt.Fprintf(&script, "%s || ", shell.Command("is_missing", path.Dir(each.path)))
		}
		fmt.Fprintf(&script, "{ %s && %s; } || exit\n", shell.Command("at", path.Dir(each.path)),
			shell.Command(string(each.action), path.Base(each.path), owner, mode, source))
	}
	stage(&tar.Header{Name: "script"}, []byte(script.String()))
	if err := archive.Close(); err != nil {
		return "", nil, err
	}
	// The input is read first, whatever fails later, since the shell would run the rest of it as a command.
	read := shell.Command("head", "-c", strconv.Itoa(staged.Len()))
	return `(stage=$(mktemp -d) || { ` + read + ` >/dev/null; exit 1; }; trap 'cd /; rm -rf "$stage"' EXIT; ` +
			read + ` >"$stage/all" && tar -xf "$stage/all" -C "$stage" || exit; ` +
			`task=` + shell.Command(rootOfTask(container)) + ` draft_name=` + draftName + `; . "$stage/script")`,
		staged.Bytes(), nil
}
