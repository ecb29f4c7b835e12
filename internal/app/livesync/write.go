package livesync

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/devload/devload/internal/app/patchbuild"
	"github.com/devload/devload/internal/driver/kube"
)

// writeTimeout bounds each way into a container. After that, a new pod is the quicker one.
const writeTimeout = 15 * time.Second

// Nodes reaches the runtimes.
type Nodes interface {
	// WriteInto applies a layer to the files of a running container. It takes the container's ID without a scheme.
	WriteInto(ctx context.Context, node, container string, layer []byte) error
}

// write tries the node's runtime, and then the container's own programs.
func (s *Syncer) write(ctx context.Context, request Request, u update) error {
	// The mark comes first, so that no later run trusts a container which a killed one has half written.
	if u.isFirst {
		if err := request.API.MarkSynced(ctx, u.pod, u.container.Name, ""); err != nil {
			return fmt.Errorf("mark it: %w", err)
		}
	}
	if len(u.entries) == 0 {
		return nil
	}
	runtimeErr := writeThroughRuntime(ctx, request.Nodes, u)
	if runtimeErr == nil {
		return nil
	}
	if err := writeWithTar(ctx, request.API, u); err != nil {
		return fmt.Errorf("%w, and tar in the container fails: %w", runtimeErr, err)
	}
	warning := fmt.Sprintf("container %s is synced with its own tar, since %s", u.container.Name, runtimeErr)
	s.observer.OnStandingWarning(warning)
	return nil
}

func writeThroughRuntime(ctx context.Context, nodes Nodes, u update) error {
	container, isContainerd := strings.CutPrefix(u.containerID(), "containerd://")
	spec := u.pod.Spec
	switch {
	case !isContainerd:
		return errors.New("its runtime is not containerd")
	case spec.RuntimeClassName != nil:
		return errors.New("its RuntimeClass may keep a copy of its files")
	case spec.HostUsers != nil && !*spec.HostUsers:
		return errors.New("it has its own user IDs")
	}
	layer, err := patchbuild.Archive(u.entries)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return nodes.WriteInto(ctx, spec.NodeName, container, layer)
}

// writeWithTar needs rm for removals, and the right to write. It runs as the container's user.
func writeWithTar(ctx context.Context, api *kube.Client, u update) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var removed []string
	var written []patchbuild.Entry
	for _, entry := range u.entries {
		if entry.Action == patchbuild.Remove {
			removed = append(removed, entry.Path)
		} else {
			written = append(written, entry)
		}
	}
	if len(removed) > 0 {
		remove := append([]string{"rm", "-rf", "--"}, removed...)
		if err := api.Exec(ctx, u.pod, u.container.Name, nil, remove...); err != nil {
			return err
		}
	}
	if len(written) == 0 {
		return nil
	}
	archive, err := patchbuild.Archive(written)
	if err != nil {
		return err
	}
	return api.Exec(ctx, u.pod, u.container.Name, archive, "tar", "-xpf", "-", "-C", "/")
}
