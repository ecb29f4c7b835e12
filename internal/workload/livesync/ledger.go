package livesync

import (
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Ledger records which files each container has. Sync writes to it, and rollouts read it.
// A rollout cannot take a copy, since a later save may sync a pod while the rollout still waits for that pod.
//
// The zero value syncs no image. Its methods only use memory, and may be called from any goroutine.
type Ledger struct {
	mu       sync.Mutex
	rules    map[image.Name]*Rules // Only the images that are synced have rules.
	lineages map[image.Name]*lineage
}

// SetRules says which images are synced.
func (l *Ledger) SetRules(rules map[image.Name]*Rules) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rules = rules
}

// Covers reports whether an image is synced. Its workloads keep its tag, so that a restart gets the newest build.
func (l *Ledger) Covers(name image.Name) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rules[name] != nil
}

// Learn takes a build that is on the nodes, whether it is a patch build or a whole one.
func (l *Ledger) Learn(loaded loaders.ImageReport) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rules[loaded.OwnName()] != nil {
		l.lineageOf(loaded.OwnName()).learn(loaded)
	}
}

// HasSynced reports whether a container has a build's files without having started from that build.
func (l *Ledger) HasSynced(pod corev1.Pod, field workload.ImageField, loaded loaders.ImageReport) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := l.lineages[loaded.OwnName()]
	return known != nil && known.hasSynced(pod, field, loaded.ID)
}

// lineageOf needs the lock.
func (l *Ledger) lineageOf(name image.Name) *lineage {
	if l.lineages == nil {
		l.lineages = map[image.Name]*lineage{}
	}
	if l.lineages[name] == nil {
		l.lineages[name] = newLineage(name)
	}
	return l.lineages[name]
}
