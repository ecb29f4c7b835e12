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

// TopLayersSize is the unpacked size of an image's top layers. It is too high if some of them are empty,
// since the engine's history does not tell an empty layer from a step that has none.
func (e *Engine) TopLayersSize(ctx context.Context, id digest.Digest, count int) (size int64, _ error) {
	ctx, done := e.supervised(ctx)
	defer done()
	history, err := e.api.ImageHistory(ctx, id.String())
	if err != nil {
		return 0, e.failure("read the image's history", err)
	}
	for _, step := range history.Items { // The newest is first.
		if step.Size > 0 && count > 0 {
			size += step.Size
			count--
		}
	}
	return size, nil
}
