package containerd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	containersapi "github.com/containerd/containerd/api/services/containers/v1"
	diffapi "github.com/containerd/containerd/api/services/diff/v1"
	"github.com/containerd/containerd/api/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
)

// WriteInto implements store.FileWriter.
func (a *API) WriteInto(ctx context.Context, container string, layer []byte) error {
	record, err := a.sync.admit(container, func() (containerRecord, error) { return a.readContainer(ctx, container) })
	if err != nil {
		return err
	}
	sh := a.shell
	if sh == nil {
		sh = shell.New(shell.Program("sh"), a.inspectThisMachine)
		defer sh.Close()
		if err := sh.Connect(ctx); err != nil {
			return store.Failed(syncStep, err)
		}
	} else {
		a.Close() // A script ends the tunnel.
	}
	err = a.sync.writeAsRoot(ctx, sh, a.machine, container, layer)
	// containerd's unpacker resolves a path first and uses it afterwards, so a container that swaps in a link meanwhile
	// could lead it to the node's own files.
	if !errors.Is(err, errNotRoot) || !record.cannotChangeItsFiles() {
		return err
	}
	if err := checkNoWatchFlag(ctx, sh, container); err != nil { // The unpacker replaces every file.
		return fmt.Errorf("%w, and %w", errNotRoot, err)
	}
	return a.unpackInto(ctx, container, layer)
}

func (a *API) inspectThisMachine(_ context.Context, run shell.Run) error {
	if a.machine.Hostname != "" {
		return nil
	}
	found, err := machine.Inspect(run, []string{a.machine.Socket})
	if err == nil {
		a.machine = found
	}
	return err
}

func (a *API) readContainer(ctx context.Context, id string) (record containerRecord, err error) {
	err = a.call(ctx, syncStep, func(ctx context.Context, c *connection) error {
		answer, err := c.containers.Get(ctx, &containersapi.GetContainerRequest{ID: id})
		if err != nil {
			return err
		}
		runtime := answer.GetContainer().GetRuntime()
		record.Runtime.Name, record.Runtime.Options.Value = runtime.GetName(), runtime.GetOptions().GetValue()
		return json.Unmarshal(answer.GetContainer().GetSpec().GetValue(), &record.Spec)
	})
	return record, err
}

// unpackInto has containerd apply a layer to a running container's files.
func (a *API) unpackInto(ctx context.Context, container string, layer []byte) error {
	return a.call(ctx, syncStep, func(ctx context.Context, c *connection) error {
		stateFolder, err := c.findStateFolder(ctx)
		if err != nil {
			return err
		}
		folder := path.Join(stateFolder, rootOfTask(container))
		root := &types.Mount{Type: "bind", Source: folder, Options: []string{"bind"}}
		// A lease would cost two more writes to the node's disk. The collector seldom runs just now, and then takes
		// nothing that cannot be sent again.
		for range 3 {
			err = c.applyOnce(ctx, layer, root)
			if status.Code(err) != codes.NotFound {
				break
			}
		}
		return err
	})
}

func (c *connection) applyOnce(ctx context.Context, layer []byte, root *types.Mount) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	blob := labelledBlob{Layer: blobOf(layer)}
	sent, err := c.sendBlob(ctx, blob)
	if err == nil {
		err = sent.wait()
	}
	if err != nil && status.Code(err) != codes.AlreadyExists {
		return err
	}
	diff := &types.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: blob.Digest.String(), Size: blob.Size}
	_, err = c.diff.Apply(ctx, &diffapi.ApplyRequest{Diff: diff, Mounts: []*types.Mount{root}})
	return err
}

// findStateFolder returns containerd's state folder, which is the parent of the state folder that CRI reports.
func (c *connection) findStateFolder(ctx context.Context) (string, error) {
	answer, err := c.criRuntime.Status(ctx, &cri.StatusRequest{Verbose: true})
	if err != nil {
		return "", err
	}
	var settings struct{ StateDir string }
	if err := json.Unmarshal([]byte(answer.GetInfo()["config"]), &settings); err != nil || settings.StateDir == "" {
		return "", errors.New("CRI does not report containerd's state folder")
	}
	return path.Dir(settings.StateDir), nil
}
