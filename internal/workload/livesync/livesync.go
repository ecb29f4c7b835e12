// Package livesync writes a patch build's files into the containers that run an earlier build, in place of a rollout.
//
// It changes a container only if it knows exactly which files that has. Every other container is left to a rollout.
package livesync

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
)

// Request is one save.
type Request struct {
	Patch *patchbuild.Patch
	Pods  []corev1.Pod // All of the namespace.
	API   *kube.Client
	Nodes []*access.Node // A container on a node that is not connected gets the files through its own tar.
	Saved time.Time      // When the user saved the files.
}

// Sync brings each running container of the image up to date, where it can.
func Sync(ctx context.Context, ledger *Ledger, request Request) {
	name, err := image.ParseName(request.Patch.Name)
	if err != nil {
		return
	}
	updates := ledger.plan(ctx, name, request)
	failures := make([]error, len(updates))
	var writing sync.WaitGroup
	for i, each := range updates {
		writing.Go(func() { failures[i] = write(ctx, request, each) })
	}
	writing.Wait()

	var files, containers int
	var done []update
	for i, each := range updates {
		if failures[i] != nil {
			ledger.giveUp(name, each)
			event.Notef(ctx, "pod %s is rolled out, since it cannot be synced: %s", each.pod.Name, failures[i])
			continue
		}
		done = append(done, each)
		if len(each.entries) > 0 {
			files, containers = max(files, len(each.entries)), containers+1
		}
	}
	if containers > 0 {
		event.Emit(ctx, event.Event{
			Kind: event.Synced, Image: string(name), Files: files, Containers: containers,
			Duration: time.Since(request.Saved),
		})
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

func (u update) containerID() string { return kube.StatusOf(u.pod, u.container.Name).ContainerID }

// plan decides what each container gets. It records the updates as done already, so that no rollout replaces
// a container while it is being written to.
func (l *Ledger) plan(ctx context.Context, name image.Name, request Request) (updates []update) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rules, known := l.rules[name], l.lineageOf(name)
	if rules == nil {
		return nil
	}
	wanted := known.add(request.Patch, request.Pods)
	var refusals []string
	for _, each := range known.containersIn(request.Pods) {
		has := known.filesOf(each.pod, each.container.Name)
		if has != nil && has.id == request.Patch.Replaces {
			has = has.on(wanted.base)
		}
		if has == nil || has.base != wanted.base || has.id == wanted.id {
			continue
		}
		entries, err := difference(has, wanted, request.Patch)
		if err == nil {
			err = checkRules(ctx, rules, entries)
		}
		if err == nil {
			err = checkInitContainers(each)
		}
		if err == nil {
			each.entries, err = withoutHidden(ctx, entries, each, request.Patch.Volumes)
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
		event.Notef(ctx, "%s", each)
	}
	return updates
}

// giveUp records that a container's files are unknown, since a failed update may have written any part of itself.
func (l *Ledger) giveUp(name image.Name, failed update) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lineageOf(name).containers[failed.containerID()] = &files{id: digest.Digest("unknown")}
}
