package containerd

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"

	diffapi "github.com/containerd/containerd/api/services/diff/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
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
	return filesIn(tar.NewReader(bytes.NewReader(packed)))
}

func filesIn(archive *tar.Reader) (map[string][]byte, error) {
	files := map[string][]byte{}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		files[header.Name], err = io.ReadAll(archive)
		if err != nil {
			return nil, err
		}
	}
}
