package containerd

import (
	"context"
	"encoding/json"
	"errors"
	"path"

	diffapi "github.com/containerd/containerd/api/services/diff/v1"
	"github.com/containerd/containerd/api/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const syncStep = "write into the container"

// rootOfTask is where containerd mounts a running container's files, below its state folder.
func rootOfTask(container string) string {
	return path.Join("io.containerd.runtime.v2.task", Namespace, container, "rootfs")
}

// WriteInto implements store.Store. containerd unpacks the layer itself, and resolves each link within the container.
func (a *API) WriteInto(ctx context.Context, container string, layer []byte) error {
	return a.call(ctx, syncStep, func(ctx context.Context, c *connection) (err error) {
		if a.stateFolder == "" {
			a.stateFolder, err = c.findStateFolder(ctx)
			if err != nil {
				return err
			}
		}
		folder := path.Join(a.stateFolder, rootOfTask(container))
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

// findStateFolder goes by CRI's own, which lies in containerd's.
func (c *connection) findStateFolder(ctx context.Context) (string, error) {
	answer, err := c.criRuntime.Status(ctx, &cri.StatusRequest{Verbose: true})
	if err != nil {
		return "", err
	}
	var settings struct{ StateDir string }
	if err := json.Unmarshal([]byte(answer.GetInfo()["config"]), &settings); err != nil || settings.StateDir == "" {
		return "", errors.New("CRI does not tell containerd's state folder")
	}
	return path.Dir(settings.StateDir), nil
}
