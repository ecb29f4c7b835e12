package containerd

import (
	"archive/tar"
	"bytes"
	"context"
	"io"

	diffapi "github.com/containerd/containerd/api/services/diff/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/format/layertar"
)

// ReadFolder returns the files of a small folder of the node, by their names. containerd packs it as a layer,
// so this works for a user who may open the socket and nothing else.
func (a *API) ReadFolder(ctx context.Context, folder string) (map[string][]byte, error) {
	t := a.begin()
	defer t.End(ctx)
	var packed []byte
	err := a.call(ctx, "read "+folder, func(ctx context.Context, c *connection) error {
		ctx, err := t.takeLease(ctx, c)
		if err != nil {
			return err
		}
		mount := &types.Mount{Type: "bind", Source: folder, Options: []string{"bind", "ro"}}
		request := &diffapi.DiffRequest{Right: []*types.Mount{mount}, MediaType: ocispec.MediaTypeImageLayer}
		layer, err := c.diff.Diff(ctx, request)
		if err != nil {
			return err
		}
		packed, err = c.readDocument(ctx, digest.Digest(layer.GetDiff().GetDigest()))
		return err
	})
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	err = layertar.WalkPlain(bytes.NewReader(packed), func(header *tar.Header, content io.Reader) (err error) {
		files[header.Name], err = io.ReadAll(content)
		return err
	})
	return files, err
}
