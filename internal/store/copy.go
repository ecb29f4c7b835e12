package store

import (
	"context"

	"github.com/opencontainers/go-digest"
)

// Copy is a layer that is already unpacked on the node's host, and that someone else writes into the node's folders.
// The node cannot check the files, so whoever makes a copy must be sure of them. All paths are the node's own.
//
// A snapshot cannot be started before the one below it is done. So the layers are first staged side by side,
// in a scratch folder on the same disk, and then placed in order.
type Copy struct {
	Chain digest.Digest // The chain ID of the result.
	Below digest.Digest // It is empty for a bottom layer.

	Stage func(ctx context.Context, scratch string) error
	Place func(ctx context.Context, scratch string, into Folders) error
}

// Folders are the parts of a snapshot that is being made, as overlayfs has them.
type Folders struct {
	Own   string
	Below []string // The nearest is first.
}

// Lender is a Transaction that lets other nodes copy its node's layers.
type Lender interface {
	// Lend makes an empty snapshot on top of a chain ID, which may be empty. Its folders stay until the End.
	Lend(ctx context.Context, chain digest.Digest) (Folders, error)
}
