package dev

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders"
)

// attempt is one rollout under way. Its outcome may be read once ended is closed.
type attempt struct {
	*rollout.Rollout
	cancel context.CancelFunc
	ended  chan struct{}

	result      event.Workload
	err         error
	wasReplaced bool
}

// start needs the planning lock.
func (f *follower) start(r *rollout.Rollout) *attempt {
	ctx, cancel := context.WithCancel(f.ctx)
	own := &attempt{Rollout: r, cancel: cancel, ended: make(chan struct{})}
	f.mu.Lock()
	if earlier := f.running[r.Workload.UID]; earlier != nil {
		earlier.cancel() // It is for another image, and the workload has gained this one since.
	}
	f.running[r.Workload.UID] = own
	f.mu.Unlock()
	f.background.Go(func() {
		defer cancel()
		own.result, own.err = r.Run(ctx)
		own.wasReplaced = ctx.Err() != nil
		close(own.ended)
		if !own.wasReplaced {
			f.retire(own)
		}
	})
	return own
}

func (f *follower) retire(own *attempt) {
	f.planning.Lock()
	defer f.planning.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	uid := own.Workload.UID
	if f.running[uid] != own {
		return
	}
	delete(f.running, uid)
	if past := f.workloads[uid]; past != nil {
		past.record(own)
	}
}

// interrupt ends the rollouts of these images, so that no change of theirs can arrive after a newer one.
// They stay among the running ones until release, so that connections go on waiting.
func (f *follower) interrupt(images []loaders.ImageReport) (release func()) {
	f.mu.Lock()
	outdated := maps.Clone(f.running)
	f.mu.Unlock()
	maps.DeleteFunc(outdated, func(_ types.UID, each *attempt) bool { return !usesAny(each.Rollout, images) })
	for _, each := range outdated {
		each.cancel()
	}
	for _, each := range outdated {
		<-each.ended
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		maps.DeleteFunc(f.running, func(uid types.UID, each *attempt) bool { return outdated[uid] == each })
	}
}

func usesAny(r *rollout.Rollout, images []loaders.ImageReport) bool {
	return slices.ContainsFunc(images, func(each loaders.ImageReport) bool { return r.Uses(each.Name) })
}
