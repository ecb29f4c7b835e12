package containerd

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/format/layertar"
	"github.com/devload/devload/internal/store"
)

// A sync writes as the node's root into a folder that the container can change at any moment, so no path there can be
// trusted. syncperl.pl and syncshell.sh each explain how they stay inside.

const syncStep = "write into the container"

// rootOfTask is where containerd mounts a running container's files, below its state folder.
func rootOfTask(container string) string {
	return path.Join("io.containerd.runtime.v2.task", Namespace, container, "rootfs")
}

// syncer remembers what a store's syncs have learned of the node, so that later saves need not ask.
type syncer struct {
	containers map[string]containerRecord // By ID.
	// isRoot says whether the node's shell can write as root. It is nil until that has been tried.
	isRoot *bool
}

// admit returns a container's record, or an error if its runtime may not see what is written to its files on the node.
func (s *syncer) admit(id string, read func() (containerRecord, error)) (containerRecord, error) {
	record, isKnown := s.containers[id]
	if !isKnown {
		var err error
		record, err = read()
		if err != nil {
			return record, err
		}
		if s.containers == nil {
			s.containers = map[string]containerRecord{}
		}
		s.containers[id] = record
	}
	return record, store.Failed(syncStep, record.checkRuntime())
}

var errNotRoot = errors.New("devload cannot write as root on the node")

// hasRootsRights tests for the capabilities CHOWN, DAC_OVERRIDE and FOWNER, which the pod route's root lacks.
const hasRootsRights = `grep -q '^CapEff:.*[bf]$' /proc/self/status`

// writeAsRoot applies a layer with perl, or else with the shell. It gives errNotRoot if it has written nothing
// for lack of rights.
func (s *syncer) writeAsRoot(ctx context.Context, sh shell.Runner, on machine.Machine, id string, layer []byte) error {
	if s.isRoot == nil {
		_, err := sh.Run(ctx, on.AsRoot(hasRootsRights))
		if err != nil && !shell.IsExit(err) {
			return store.Failed(syncStep, err)
		}
		s.isRoot = new(err == nil)
	}
	if !*s.isRoot {
		return errNotRoot
	}
	edits, err := editsOf(layer)
	if err != nil {
		return store.Failed(syncStep, err)
	}
	var script shell.Script
	var input []byte
	if perl := on.RootProgram("perl"); perl != nil {
		script, input = syncWithPerl(perl, id, edits)
	} else {
		script, input, err = syncWithShell(id, edits)
		script = on.AsRoot(script)
	}
	if err != nil {
		return store.Failed(syncStep, err)
	}
	replaced, err := sh.Feed(ctx, script, func(to io.Writer) error {
		_, err := to.Write(input)
		return err
	})
	if err != nil || len(replaced) == 0 {
		return store.Failed(syncStep, shell.LastLine(err))
	}
	return checkNoWatchFlag(ctx, sh, id)
}

// checkNoWatchFlag gives store.ErrWatcherLost if a container's process has --watch, or if none can be read.
func checkNoWatchFlag(ctx context.Context, sh shell.Runner, container string) error {
	commands, err := sh.Run(ctx, `for each in $(`+shell.Command("grep", "-lsF", container)+` /proc/[0-9]*/cgroup); `+
		`do cat "${each%cgroup}cmdline"; done; true`)
	if err != nil || len(commands) == 0 || bytes.Contains(commands, []byte("--watch")) {
		return errors.Join(store.ErrWatcherLost, err)
	}
	return nil
}

// edit is one entry of a synced layer.
type edit struct {
	action  action
	path    string // It starts with a slash.
	header  *tar.Header
	content []byte // For a link, its target.
}

// action is the name of a function in both scripts.
type action string

const (
	remove    action = "remove"
	putFolder action = "put_folder"
	putLink   action = "put_link"
	putFile   action = "put_file"
	overwrite action = "overwrite" // If it has to replace a file after all, it prints a line.
)

func editsOf(layer []byte) (edits []edit, _ error) {
	err := layertar.WalkPlain(bytes.NewReader(layer), func(header *tar.Header, content io.Reader) (err error) {
		next := edit{path: path.Clean("/" + header.Name), header: header}
		next.content, err = io.ReadAll(content)
		if err != nil {
			return err
		}
		removed, isWhiteout := strings.CutPrefix(path.Base(next.path), layertar.WhiteoutPrefix)
		switch {
		case isWhiteout:
			next.action, next.path = remove, path.Join(path.Dir(next.path), removed)
		case header.Typeflag == tar.TypeDir:
			next.action = putFolder
		case header.Typeflag == tar.TypeSymlink:
			next.action, next.content = putLink, []byte(header.Linkname)
		case header.Typeflag != tar.TypeReg:
			return fmt.Errorf("%s is no file, folder or symbolic link", next.path)
		case store.MayOverwrite(next.path, next.content):
			next.action = overwrite
		default:
			next.action = putFile
		}
		if next.path != "/" {
			edits = append(edits, next)
		}
		return nil
	})
	return edits, err
}

// draftName is the name of a new file until it is whole. Watchers skip hidden files.
const draftName = ".devload-draft"
