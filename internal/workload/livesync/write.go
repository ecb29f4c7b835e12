package livesync

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders/access"
)

// writeTimeout bounds each way into a container. After that, a new pod is quicker.
const writeTimeout = 15 * time.Second

// write tries the node's runtime, and then the container's own programs.
func write(ctx context.Context, request Request, u update) error {
	// Mark the container first, so that no later run trusts it if this run is killed halfway through the write.
	if u.isFirst {
		if err := workload.MarkSynced(ctx, request.API, u.pod, u.container.Name, ""); err != nil {
			return fmt.Errorf("mark it: %w", err)
		}
	}
	if len(u.entries) == 0 {
		return nil
	}
	runtimeErr := writeThroughRuntime(ctx, request.Nodes, u)
	if runtimeErr == nil || errors.Is(runtimeErr, store.ErrWatcherLost) {
		return runtimeErr
	}
	if err := writeWithTar(ctx, request.API, u); err != nil {
		return fmt.Errorf("%w, and tar in the container fails: %w", runtimeErr, err)
	}
	event.WarnOncef(ctx, "container %s is synced with its own tar, since %s", u.container.Name, runtimeErr)
	return nil
}

func writeThroughRuntime(ctx context.Context, nodes []*access.Node, u update) error {
	container, isContainerd := strings.CutPrefix(u.containerID(), "containerd://")
	spec := u.pod.Spec
	at := slices.IndexFunc(nodes, func(each *access.Node) bool { return each.Name == spec.NodeName })
	switch {
	case !isContainerd:
		return errors.New("its runtime is not containerd")
	case spec.HostUsers != nil && !*spec.HostUsers:
		return errors.New("it has its own user IDs")
	case at < 0 || !nodes[at].IsConnected():
		return fmt.Errorf("devload has no connection to node %s", spec.NodeName)
	}
	layer, err := patchbuild.Archive(u.entries)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	conn, err := nodes[at].Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	writer, canWrite := conn.Store().(store.FileWriter)
	if !canWrite {
		return errors.ErrUnsupported
	}
	return writer.WriteInto(ctx, container, layer)
}

// tarScript unpacks its input over the container's files. Each argument is a word, a colon and a path.
// With --overwrite, tar writes into whatever a path leads to. So all else is taken out of its way first: links,
// files with other names, and files that a program may be running from.
const tarScript = `command -v tar >/dev/null || { echo "it has no tar" >&2; exit 1; }
has_one_name() { ls -ldn "$1" | { read -r _ names _ && [ "$names" = 1 ]; }; }
is_unwatched() {
	! grep -qse '--wat[c]h' /proc/[0-9]*/cmdline || { echo "a watcher would miss $at once it is replaced" >&2; false; }
}
for each; do
	at=${each#*:}
	case $each in
	remove:*) rm -rf "$at" ;;
	folder:*) [ -d "$at" ] || rm -f "$at" ;;
	overwrite:*)
		if [ ! -f "$at" ] || [ -L "$at" ]; then rm -f "$at"
		else [ -w "$at" ] && has_one_name "$at" || { is_unwatched && rm -f "$at"; }
		fi ;;
	*) rm -f "$at" ;;
	esac || exit
done
exec tar --overwrite -xpf - -C /`

// writeWithTar needs a shell too, and the right to write. It runs in the container, as its user.
func writeWithTar(ctx context.Context, api *kube.Client, u update) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	command := []string{"sh", "-c", tarScript, "sh"}
	var written []patchbuild.Entry
	for _, entry := range u.entries {
		word := "replace"
		switch {
		case entry.Action == patchbuild.Remove:
			word = "remove"
		case entry.IsFolder:
			word = "folder"
		case entry.Header.Typeflag == tar.TypeReg && store.MayOverwrite(entry.Path, entry.Content):
			word = "overwrite"
		}
		command = append(command, word+":"+entry.Path)
		if entry.Action != patchbuild.Remove {
			written = append(written, entry)
		}
	}
	archive, err := patchbuild.Archive(written)
	if err != nil {
		return err
	}
	return api.Exec(ctx, u.pod, u.container.Name, archive, command...)
}
