package store

import "context"

// A Store may implement any of the interfaces in this file, and Measurer.

// BlobKeeper keeps a layer's blob apart from the unpacked layer, and runs pods without the blob.
type BlobKeeper interface {
	// Blobs lists the layers that the node holds packed, and can unpack without their being sent.
	Blobs(ctx context.Context) (Digests, error)
	// BlobReader names a handler that unpacks images from their blobs for itself. It is empty if there is none.
	BlobReader(ctx context.Context) (string, error)
}

// LeaseKeeper can keep what a transaction has written beyond its End, with no name.
type LeaseKeeper interface {
	// KeepLease takes the lease from one of the store's transactions, and returns its ID. It expires within a day.
	KeepLease(from Transaction) string
	// EndLease may be called on any connection to the node.
	EndLease(ctx context.Context, id string) error
}

// Confirmer is written through another program than the runtime which the kubelet asks.
type Confirmer interface {
	// Confirm fails if the runtime does not find a stored image under the names that pods would use.
	Confirm(ctx context.Context, image Wanted) error
}

// Renewer keeps the time at which each build was last loaded.
type Renewer interface {
	// Renew sets that time to the present for the images' content references.
	Renew(ctx context.Context, images []Wanted) error
}

// SourceTagger may be the very engine that the images come from.
type SourceTagger interface {
	// TagSources names the wanted images that come from this store, so that nothing has to be read.
	TagSources(ctx context.Context, wanted []Wanted) error
}

// FileWriter can sync files into a running container.
type FileWriter interface {
	// WriteInto applies a layer to the container's files. Nothing that the container does leads a write out of it.
	// It writes a file in place where that is safe.
	WriteInto(ctx context.Context, container string, layer []byte) error
}

// HandlerLister knows what a RuntimeClass can choose on its node.
type HandlerLister interface {
	Handlers(ctx context.Context) ([]Handler, error)
}

// Handler is one of the low-level runtimes that a RuntimeClass can choose.
type Handler struct {
	Name           string
	Type           string // The shim, such as io.containerd.runc.v2.
	Binary         string // The program that the shim runs, if it is not the default.
	PodAnnotations []string
	// WithoutWasm marks a crun that says it was built with no wasm engine.
	WithoutWasm bool
}
