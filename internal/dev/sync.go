package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/devload/devload/internal/base/grace"
	"github.com/devload/devload/internal/dev/loop"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// syncRules returns the rules of each image that is synced.
func (r *runner) syncRules(ctx context.Context, images []session.Member) map[image.Name]*livesync.Rules {
	rules := map[image.Name]*livesync.Rules{}
	if r.Sync != nil && !*r.Sync {
		return rules
	}
	for _, each := range images {
		if each.OnlyNeeded {
			continue
		}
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

// syncPatch writes a patch build's files into the running containers, if its image is synced.
func (r *runner) syncPatch(connected *connection, order loop.Order, work *imageWork, patch *patchbuild.Patch) {
	if patch.Files() > 0 {
		r.lag.set(patch.Name, true)
	}
	if !r.synced.Covers(work.name) {
		return
	}
	pods, end := r.follower.BeginSync(work.name)
	r.replaceSync(work, end)
	// A container that is cut off halfway could only be replaced, so a newer save waits for this.
	// An interrupt gives it only a moment.
	syncing, done := grace.After(event.About(r.lasting, string(work.name)))
	defer done()
	livesync.Sync(syncing, &r.synced, livesync.Request{
		Patch: patch, Pods: pods, API: connected.api, Nodes: connected.Nodes(), Saved: order.Saved,
	})
}

// explainNoSync says why a save that needed a whole build is rolled out, and once what would let it be synced.
func explainNoSync(ctx context.Context, name image.Name, refusal error) {
	if refusal == nil {
		return
	}
	once := func(format string, values ...any) {
		event.Emit(ctx, event.Event{Kind: event.Note, Text: fmt.Sprintf(format, values...), Once: true})
	}
	once("%s is rolled out, since %s", name.Short(), refusal)
	if _, isOutside := errors.AsType[patchbuild.NotCarriedError](refusal); isOutside {
		once("To sync such saves of %s, give it a `target` stage that has the source and reloads it", name.Short())
	}
	if _, isMore := errors.AsType[patchbuild.OtherChangeError](refusal); isMore {
		once("To sync such saves of %s, give it a `target` stage in which the command makes such files, and not a RUN",
			name.Short())
	}
}

// endSync lets the follower judge the image's containers again. Until its build is on the nodes, a pod that replaced
// a synced one would start from older files.
func (r *runner) endSync(work *imageWork) { r.replaceSync(work, nil) }

func (r *runner) replaceSync(work *imageWork, end func()) {
	r.mu.Lock()
	earlier := work.endSync
	work.endSync = end
	r.mu.Unlock()
	if earlier != nil {
		earlier()
	}
}
