package dev

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// The loop's patch builds stay out of the engine. This file is about when the engine catches up.

func deletion(path string) error {
	return fmt.Errorf("%s is deleted, and a patch build only hides it", path)
}

// refusePatch asks for a whole build right after the sync of a deletion.
// The containers have the save by then, so nobody waits.
func (r *runner) refusePatch(patch *patchbuild.Patch) error {
	name, _ := image.ParseName(patch.Name)
	if patch.Deleted() != "" && r.synced.Covers(name) {
		return deletion(patch.Deleted())
	}
	return nil
}

// purge makes whole builds to follow the patch builds that hide a deleted file, while those are being rolled out.
// A save cancels it, and that save's own patch build then calls for it again.
func (r *runner) purge(ctx context.Context, work Work, patched []session.Build) error {
	request := r.request(work)
	request.Only, request.Patching.Wanted = nil, new(false)
	for _, each := range patched {
		if each.Deleted != "" {
			event.Notef(ctx, "%s gets a whole build too: %s", each.BuiltAs(), deletion(each.Deleted))
			request.Only = append(request.Only, each.BuiltAs())
		}
	}
	if len(request.Only) == 0 {
		return nil
	}
	r.pruner.pause()
	_, err := r.deliver(ctx, work, request)
	return err
}

// engineLag tracks the images whose build in the engine is older than the user's files.
type engineLag struct {
	mu       sync.Mutex
	isBehind map[string]bool // By the names of the images that Docker builds.
}

// beginRound counts the engine as behind until a whole build has the save, since the round may be cut short.
func (e *engineLag) beginRound(work Work) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, target := range work.Targets {
		if _, isInEngine := e.isBehind[target.Name]; isInEngine && len(work.Changed) > 0 {
			e.isBehind[target.Name] = true
		}
	}
}

func (e *engineLag) set(name string, isBehind bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.isBehind == nil {
		e.isBehind = map[string]bool{}
	}
	e.isBehind[name] = isBehind
}

func (e *engineLag) learn(builds []session.Build) {
	for _, each := range builds {
		if each.InEngine() || each.Patched != nil {
			e.set(each.BuiltAs(), !each.InEngine())
		}
	}
}

// report prints one line, if any image is behind.
func (e *engineLag) report(ctx context.Context) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.isBehind, func(_ string, isBehind bool) bool { return !isBehind })
	if names := slices.Sorted(maps.Keys(e.isBehind)); len(names) > 0 {
		event.WarnOncef(ctx, "the engine's image is behind your last save for %s; "+
			"to run or push it with docker, run `devload build --patch=false` first", strings.Join(names, ", "))
	}
}
