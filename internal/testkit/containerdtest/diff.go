package containerdtest

import (
	"context"
	"fmt"
	"io"

	diffapi "github.com/containerd/containerd/api/services/diff/v1"
	"github.com/containerd/containerd/api/types"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/diff"
	"github.com/containerd/containerd/v2/pkg/archive"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/containerd/errdefs"
	"github.com/containerd/errdefs/pkg/errgrpc"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// diffService follows core/diff/apply/apply.go, but extracts into the snapshot's folder without mounting it.
// Like containerd, it returns the diff ID that it computes, and leaves the comparison to the client.
type diffService struct {
	diffapi.UnimplementedDiffServer
	store content.Store
}

func (d diffService) Apply(ctx context.Context, request *diffapi.ApplyRequest) (*diffapi.ApplyResponse, error) {
	if request.GetDiff() == nil || len(request.GetMounts()) != 1 {
		return nil, errgrpc.ToGRPCf(errdefs.ErrInvalidArgument, "a layer and the one mount of a snapshot are required")
	}
	applied, err := d.apply(ctx, oci.DescriptorFromProto(request.GetDiff()), request.GetMounts()[0].GetSource())
	return &diffapi.ApplyResponse{Applied: applied}, errgrpc.ToGRPC(err)
}

func (d diffService) apply(ctx context.Context, layer ocispec.Descriptor, folder string) (*types.Descriptor, error) {
	blob, err := d.store.ReaderAt(ctx, layer)
	if err != nil {
		return nil, fmt.Errorf("failed to get reader from content store: %w", err)
	}
	defer blob.Close()

	// The media type decides how the layer is decompressed, so a wrong one fails here as it does on a node.
	uncompressed, err := diff.GetProcessor(ctx, diff.NewProcessorChain(layer.MediaType, content.NewReader(blob)), nil)
	if err != nil {
		return nil, fmt.Errorf("failed to get stream processor for %s: %w", layer.MediaType, err)
	}
	defer uncompressed.Close()

	digester := digest.Canonical.Digester()
	var size byteCounter
	stream := io.TeeReader(uncompressed, io.MultiWriter(digester.Hash(), &size))
	if _, err := archive.Apply(ctx, folder, stream, archive.WithNoSameOwner()); err != nil {
		return nil, err
	}
	// The padding after the archive's end is part of the diff ID.
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return nil, err
	}
	diffID := digester.Digest().String()
	return &types.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: diffID, Size: int64(size)}, nil
}

type byteCounter int64

func (c *byteCounter) Write(data []byte) (int, error) {
	*c += byteCounter(len(data))
	return len(data), nil
}
