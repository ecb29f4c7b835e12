package loaders

import (
	"slices"
	"sync"

	"github.com/devload/devload/internal/store"
)

// write is a name, or the chain ID of a layer, that a load is about to write to a node.
type write string

func writesOf(wanted []store.Wanted, actions []action) []write {
	var writes []write
	for i, planned := range actions {
		if planned.isNeeded() {
			writes = append(writes, write(wanted[i].Name), write(wanted[i].Ref))
		}
		for _, position := range planned.layers {
			writes = append(writes, write(wanted[i].Chains[position]))
		}
	}
	return writes
}

// claims is what the loads of this process are writing to one node.
// Loads wait for each other only where they would write the same.
type claims struct {
	mu      sync.Mutex
	held    []*claim
	version int // Counts the releases. A probe from before a release may have missed what that load wrote.
}

// claim is the writes of one job.
type claim struct {
	of       *claims
	writes   []write
	released chan struct{}
}

func (c *claims) currentVersion() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.version
}

// take claims writes that were planned from a probe at this version. If it cannot,
// it returns a channel that closes when the caller should probe and plan again.
func (c *claims) take(writes []write, version int) (_ *claim, retry <-chan struct{}) {
	if len(writes) == 0 {
		return nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, other := range c.held {
		if slices.ContainsFunc(writes, func(own write) bool { return slices.Contains(other.writes, own) }) {
			return nil, other.released
		}
	}
	if version != c.version {
		now := make(chan struct{})
		close(now)
		return nil, now
	}
	taken := &claim{of: c, writes: writes, released: make(chan struct{})}
	c.held = append(c.held, taken)
	return taken, nil
}

// release does nothing for a claim that is nil or has been released.
func (c *claim) release() {
	if c == nil {
		return
	}
	c.of.mu.Lock()
	defer c.of.mu.Unlock()
	at := slices.Index(c.of.held, c)
	if at < 0 {
		return
	}
	c.of.held = slices.Delete(c.of.held, at, at+1)
	c.of.version++
	close(c.released)
}
