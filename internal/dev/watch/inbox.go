package watch

import (
	"context"
	"sync"
)

// inbox is a queue that holds each item at most once. Adding to it never blocks.
type inbox[T comparable] struct {
	filled chan struct{}

	mu    sync.Mutex
	items []T
	has   map[T]bool
}

func newInbox[T comparable]() *inbox[T] { return &inbox[T]{filled: make(chan struct{}, 1)} }

func (b *inbox[T]) add(item T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.has[item] {
		return
	}
	if b.has == nil {
		b.has = map[T]bool{}
	}
	b.items, b.has[item] = append(b.items, item), true
	signal(b.filled)
}

func (b *inbox[T]) size() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.items)
}

// serve hands over all items that are waiting, again and again, until ctx ends.
func (b *inbox[T]) serve(ctx context.Context, handle func([]T)) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-b.filled:
			b.mu.Lock()
			items := b.items
			b.items, b.has = nil, nil
			b.mu.Unlock()
			if len(items) > 0 {
				handle(items)
			}
		}
	}
}

// signal takes a channel with a buffer of one.
func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default: // A signal is waiting already.
	}
}
