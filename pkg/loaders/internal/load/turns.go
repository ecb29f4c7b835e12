package load

import (
	"context"
	"slices"
	"sync"

	"github.com/devload/devload/pkg/image"
)

// turns makes overlapping loads of one name run one after the other.
// Each could otherwise win some of the nodes, and both would report success.
type turns struct {
	mu      sync.Mutex
	running []*turn
}

type turn struct {
	names []image.Name
	ended chan struct{}
}

// take waits until no other load has any of the images' names.
func (t *turns) take(ctx context.Context, images []*image.Image) (end func(), _ error) {
	own := &turn{ended: make(chan struct{})}
	for _, each := range images {
		own.names = append(own.names, each.Name)
	}
	for {
		rival := t.start(own)
		if rival == nil {
			return func() { t.end(own) }, nil
		}
		select {
		case <-rival.ended:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// start returns the load that is in the way, or nil if the turn has begun.
func (t *turns) start(own *turn) (rival *turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, other := range t.running {
		isShared := func(name image.Name) bool { return slices.Contains(other.names, name) }
		if slices.ContainsFunc(own.names, isShared) {
			return other
		}
	}
	t.running = append(t.running, own)
	return nil
}

func (t *turns) end(own *turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = slices.DeleteFunc(t.running, func(other *turn) bool { return other == own })
	close(own.ended)
}
