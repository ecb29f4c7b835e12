// Package livesync writes a patch build's files into the containers that run an earlier build, in place of a rollout.
//
// It changes a container only if it knows exactly which files that has. Every other container is left to a rollout.
package livesync

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Observer is told what is not synced, and why. Calls may overlap.
type Observer interface {
	OnNote(message string)
	OnStandingWarning(message string)
}

// Syncer remembers which files each container has. Its methods may be called from any goroutine.
type Syncer struct {
	observer Observer

	mu       sync.Mutex
	rules    map[image.Name]*Rules // Of the images that are synced.
	lineages map[image.Name]*lineage
}

// New returns a Syncer that syncs no image yet.
func New(observer Observer) *Syncer {
	return &Syncer{observer: observer, lineages: map[image.Name]*lineage{}}
}

// SetRules says which images are synced.
func (s *Syncer) SetRules(rules map[image.Name]*Rules) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules = rules
}

// Covers implements rollout.Sync.
func (s *Syncer) Covers(name image.Name) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rules[name] != nil
}

// lineageOf needs the lock.
func (s *Syncer) lineageOf(name image.Name) *lineage {
	if s.lineages[name] == nil {
		s.lineages[name] = newLineage(name)
	}
	return s.lineages[name]
}

// Learn takes a build that is on the nodes, whether or not it was a patch.
func (s *Syncer) Learn(loaded loaders.ImageReport) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rules[loaded.OwnName()] != nil {
		s.lineageOf(loaded.OwnName()).learn(loaded)
	}
}

// HasSynced implements rollout.Sync.
func (s *Syncer) HasSynced(pod corev1.Pod, field workload.ImageField, loaded loaders.ImageReport) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.lineages[loaded.OwnName()]
	return known != nil && known.hasSynced(pod, field, loaded.ID)
}

// Request is one save.
type Request struct {
	Patch *patchbuild.Patch
	Pods  []corev1.Pod // All of the namespace.
	API   *kube.Client
	Nodes Nodes
	// OnSynced is called as soon as the containers have the files, unless none has got any.
	OnSynced func(files, containers int)
}

// Sync brings each running container of the patch's image up to date, where it can.
func (s *Syncer) Sync(ctx context.Context, request Request) {
	name, err := image.ParseName(request.Patch.Name)
	if err != nil {
		return
	}
	updates := s.plan(name, request)
	failures := make([]error, len(updates))
	var writing sync.WaitGroup
	for i, each := range updates {
		writing.Go(func() { failures[i] = s.write(ctx, request, each) })
	}
	writing.Wait()

	var files, containers int
	var done []update
	for i, each := range updates {
		if failures[i] != nil {
			s.giveUp(name, each)
			s.observer.OnNote(fmt.Sprintf("%s is rolled out, since it cannot be synced: %s", each, failures[i]))
			continue
		}
		done = append(done, each)
		if len(each.entries) > 0 {
			files, containers = max(files, len(each.entries)), containers+1
		}
	}
	if containers > 0 {
		request.OnSynced(files, containers)
	}
	for _, each := range done {
		// Without this, doctor only calls the container stale.
		_ = workload.MarkSynced(ctx, request.API, each.pod, each.container.Name, request.Patch.ID)
	}
}

// update is what one container lacks.
type update struct {
	pod       corev1.Pod
	container corev1.Container
	entries   []patchbuild.Entry
	isFirst   bool // The container still has the files of its own image.
}

func (u update) String() string { return "pod " + u.pod.Name }

func (u update) containerID() string { return kube.StatusOf(u.pod, u.container.Name).ContainerID }

// plan takes the updates as done already, so that nothing rolls a container out while it is being written to.
func (s *Syncer) plan(name image.Name, request Request) (updates []update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rules, known := s.rules[name], s.lineageOf(name)
	if rules == nil {
		return nil
	}
	wanted := known.add(request.Patch, request.Pods)
	var refusals []string
	for _, each := range known.containersIn(request.Pods) {
		has := known.filesOf(each.pod, each.container.Name)
		if has != nil && has.id == request.Patch.Replaces {
			has = &files{id: has.id, base: wanted.base} // It has the new whole build's files already.
		}
		if has == nil || has.base != wanted.base || has.id == wanted.id {
			continue
		}
		entries, err := difference(has, wanted, request.Patch)
		if err == nil {
			err = checkRules(rules, entries, s.observer.OnStandingWarning)
		}
		if err == nil {
			err = checkInitContainers(each)
		}
		if err == nil {
			each.entries, err = withoutHidden(entries, each, request.Patch.Volumes, s.observer.OnStandingWarning)
		}
		if err == nil {
			err = checkWatcher(each.entries, known.removed[each.containerID()])
		}
		if err != nil {
			refusals = append(refusals, fmt.Sprintf("%s is rolled out, since %s", name.Short(), err))
			continue
		}
		each.isFirst = known.containers[each.containerID()] == nil
		known.containers[each.containerID()] = wanted
		known.removed[each.containerID()] = known.removed[each.containerID()].with(each.entries)
		updates = append(updates, each)
	}
	for _, each := range slices.Compact(refusals) {
		s.observer.OnNote(each)
	}
	return updates
}

// giveUp is for a container that may have got any part of an update.
func (s *Syncer) giveUp(name image.Name, failed update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lineageOf(name).containers[failed.containerID()] = &files{id: digest.Digest("unknown")}
}
