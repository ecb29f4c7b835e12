package engine

import (
	"context"

	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"
)

// OwnSize is the size of the layers that no other image has. It is zero if the engine does not say.
func (e *Engine) OwnSize(ctx context.Context, id digest.Digest) int64 {
	ctx, done := e.supervised(ctx)
	defer done()
	listed, _ := e.api.ImageList(ctx, client.ImageListOptions{SharedSize: true}) // A failure lists nothing.
	for _, each := range listed.Items {
		if each.ID == id.String() && each.SharedSize >= 0 {
			return max(each.Size-each.SharedSize, 0)
		}
	}
	return 0
}
