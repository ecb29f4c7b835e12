package dev

import (
	"cmp"
	"time"

	"github.com/devload/devload/internal/base/grace"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/image"
)

// syncRules are those of the images that are synced.
func (r *runner) syncRules(images []spec.Image) map[image.Name]*livesync.Rules {
	rules := map[image.Name]*livesync.Rules{}
	if r.Sync != nil && !*r.Sync {
		return rules
	}
	for _, each := range images {
		for _, warning := range each.SyncWarnings {
			r.Observer.OnStandingWarning(warning)
		}
		name, err := image.ParseName(each.Name)
		if err != nil || r.Sync == nil && each.Sync == nil {
			continue
		}
		plain, _ := spec.Unwrap(each.Builder)
		_, hasDockerfile := plain.(*build.Dockerfile)
		switch {
		case !hasDockerfile:
			r.Observer.OnStandingWarning(each.Name + " is not synced, since it has no Dockerfile")
		case !*cmp.Or(r.Request.Patching.Wanted, each.Patch, new(true)):
			r.Observer.OnStandingWarning(each.Name + " is not synced, since its patch builds are turned off")
		default:
			rules[name] = cmp.Or(each.Sync, &livesync.Rules{})
		}
	}
	return rules
}

// noteChanges tells the patch builds where to look. A hook writes during its round, when it is too late for that.
func (r *runner) noteChanges(work Work) {
	if work.Changed == nil || work.RunsACommand {
		r.changes.Forget()
	} else {
		r.changes.Add(work.Changed)
	}
}

// onPatch runs before the nodes get the build, since the user waits only for the containers.
func (r *runner) onPatch(work Work, patch *patchbuild.Patch) {
	if patch.Files() > 0 {
		r.lag.set(patch.Name, true)
	}
	isLastStep := !patch.WholeFollows && patch.Deleted() == ""
	if isLastStep && len(work.Targets) == 1 && work.Targets[0].Name == patch.Name {
		work.Finish() // To cancel the short rest would cost more than it saves, since it closes the connections.
	}
	name, err := image.ParseName(patch.Name)
	if err != nil || !r.syncer.Covers(name) {
		return
	}
	// A container that is cut off halfway could only be replaced, so a newer save waits for this.
	// An interrupt gives it only a moment.
	syncing, done := grace.After(r.follower.ctx)
	defer done()
	r.syncer.Sync(syncing, livesync.Request{
		Patch: patch, Pods: r.follower.beginSync(), API: r.link.current(), Nodes: r.session,
		OnSynced: func(files, containers int) { r.Observer.OnSynced(name, files, containers, time.Since(work.Since)) },
	})
}
