package dev

import (
	"cmp"
	"context"

	"github.com/devload/devload/internal/base/grace"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// syncRules returns the rules of each image that is synced.
func (r *runner) syncRules(ctx context.Context, images []spec.Image) map[image.Name]*livesync.Rules {
	rules := map[image.Name]*livesync.Rules{}
	if r.Sync != nil && !*r.Sync {
		return rules
	}
	for _, each := range images {
		for _, warning := range each.SyncWarnings {
			event.WarnOncef(ctx, "%s", warning)
		}
		name, err := image.ParseName(each.Name)
		if err != nil || r.Sync == nil && each.Sync == nil {
			continue
		}
		plain, _ := spec.Unwrap(each.Builder)
		_, hasDockerfile := plain.(*build.Dockerfile)
		switch {
		case !hasDockerfile:
			event.WarnOncef(ctx, "%s is not synced, since it has no Dockerfile", each.Name)
		case !*cmp.Or(r.Request.Patching.Wanted, each.Patch, new(true)):
			event.WarnOncef(ctx, "%s is not synced, since its patch builds are turned off", each.Name)
		default:
			rules[name] = cmp.Or(each.Sync, &livesync.Rules{})
		}
	}
	return rules
}

// noteChanges shows the patch builds where to look. A hook writes during its round, when it is too late for that.
func (r *runner) noteChanges(work Work) {
	if work.Changed == nil || work.RunsACommand {
		r.changes.Forget()
	} else {
		r.changes.Add(work.Changed)
	}
}

// syncPatch writes a patch build's files into the running containers, if its image is synced.
func (r *runner) syncPatch(work Work, patch *patchbuild.Patch, wholeFollows bool) {
	if patch.Files() > 0 {
		r.lag.set(patch.Name, true)
	}
	isLastStep := !wholeFollows && patch.Deleted() == ""
	if isLastStep && len(work.Targets) == 1 && work.Targets[0].Name == patch.Name {
		work.Finish() // To cancel the short rest would cost more than it saves, since it closes the connections.
	}
	name, err := image.ParseName(patch.Name)
	if err != nil || !r.synced.Covers(name) {
		return
	}
	// A container that is cut off halfway could only be replaced, so a newer save waits for this.
	// An interrupt gives it only a moment.
	syncing, done := grace.After(r.follower.ctx)
	defer done()
	livesync.Sync(syncing, &r.synced, livesync.Request{
		Patch: patch, Pods: r.follower.beginSync(), API: r.client.current(), Nodes: r.session.Nodes(),
		Saved: work.Since,
	})
}
