package store

import "context"

// Measurer is a Store that can say how much of the disk a removal frees.
type Measurer interface {
	// Holdings describes what the node stores. It has the sizes of at least the parts that only these names hold.
	Holdings(ctx context.Context, names []string) (Holdings, error)
}

// Holdings are the parts of a node's store, such as its names, blobs and snapshots. The key of a name is that name.
type Holdings map[string]Part

// Part is one thing in a store. It stays on the disk while a root holds it, directly or through other parts.
type Part struct {
	Size   int64
	Holds  []string
	IsRoot bool // It stays until it is removed, as a name or a container's snapshot does.
}

// HeldBy returns these parts and all that they hold.
func (h Holdings) HeldBy(keys []string) map[string]bool {
	held := map[string]bool{}
	var visit func(keys []string)
	visit = func(keys []string) {
		for _, key := range keys {
			if part, exists := h[key]; exists && !held[key] {
				held[key] = true
				visit(part.Holds)
			}
		}
	}
	visit(keys)
	return held
}

// OnlyHeldBy lists the parts that go with these names.
func (h Holdings) OnlyHeldBy(names []string) (keys []string) {
	isRemoved := map[string]bool{}
	for _, name := range names {
		isRemoved[name] = true
	}
	var roots []string
	for key, part := range h {
		if part.IsRoot && !isRemoved[key] {
			roots = append(roots, key)
		}
	}
	staying := h.HeldBy(roots)
	for key := range h.HeldBy(names) {
		if !staying[key] {
			keys = append(keys, key)
		}
	}
	return keys
}

// FreedBy is the size of the parts that go with these names.
func (h Holdings) FreedBy(names []string) (bytes int64) {
	for _, key := range h.OnlyHeldBy(names) {
		bytes += h[key].Size
	}
	return bytes
}
