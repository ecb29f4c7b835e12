// Package containerd has two complete stores for containerd: API, which speaks gRPC, and Ctr, which runs
// the node's own programs. Open chooses one. The package also reads containerd's settings on a node.
package containerd

import (
	"context"
	"errors"
	"fmt"

	"github.com/devload/devload/pkg/event"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/store"
)

// Namespace is the only one of containerd's that the kubelet sees.
const Namespace = "k8s.io"

// Options describe the node that a store is for.
type Options struct {
	Node     string // Its name, for events.
	Platform ocispec.Platform
	// CtrVersion is the version of the node's ctr, if that is known without asking.
	CtrVersion string
}

// detailf says under -v which store was chosen and why, or which program was passed over.
func (o Options) detailf(ctx context.Context, format string, args ...any) {
	event.Emit(ctx, event.Event{Kind: event.Detail, Node: o.Node, Text: fmt.Sprintf(format, args...)})
}

func capabilitiesWith(snapshotter string) store.Capabilities {
	// Other snapshotters may keep a layer in a form of their own, or fetch it by its digest.
	takesDeltas := snapshotter == "overlayfs" || snapshotter == "native"
	return store.Capabilities{LateCRI: true, Deltas: takesDeltas, Copies: snapshotter == "overlayfs"}
}

var errNoSocket = errors.New("containerd's socket is not there; check that the node's container runtime runs")

// Open returns the store of the containerd behind a shell. It takes the API where a tunnel
// to the socket opens, since that starts no program for each question, and otherwise ctr.
func Open(ctx context.Context, sh *shell.Shell, on machine.Machine, options Options) (store.Store, error) {
	if on.Socket == "" {
		return nil, errNoSocket
	}
	api, err := openTunnel(ctx, sh, on, options)
	if err == nil {
		options.detailf(ctx, "using containerd's API, since a tunnel to %s has opened", on.Socket)
		return api, nil
	}
	// Whatever kept the tunnel shut, ctr either does without it or says what is wrong.
	options.detailf(ctx, "using ctr, since there is no tunnel to containerd: %s", err)
	ctr, err := OpenCtr(ctx, sh, on, options)
	if err != nil {
		return nil, err
	}
	return ctr, nil
}

// addPackedLayers adds to a probe the layers that stay packed, which are blobs and not snapshots.
func addPackedLayers(ctx context.Context, from store.BlobKeeper, wanted []store.Wanted, state store.State) error {
	var blobs store.Digests
	for _, image := range wanted {
		if !image.Packed {
			continue
		}
		if blobs == nil {
			listed, err := from.Blobs(ctx)
			if err != nil {
				return err
			}
			blobs = listed
		}
		for _, layer := range image.Chains {
			state.Chains[layer] = state.Chains[layer] || blobs[layer]
		}
	}
	return nil
}

func refsOf(images []store.Wanted) []string {
	var refs []string
	for _, image := range images {
		refs = append(refs, image.Ref)
	}
	return refs
}
