package dev

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/devload/devload/internal/dev/loop"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/event"
)

// engineLag tracks the images whose build in the engine is older than the user's files.
// The loop's patch builds stay out of the engine.
type engineLag struct {
	mu       sync.Mutex
	isBehind map[string]bool // By the names of the images that Docker builds.
}

// beginBuild counts the engine as behind until a whole build has the save, since the build may be cut short.
func (e *engineLag) beginBuild(order loop.Order) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if _, isInEngine := e.isBehind[order.Member.Name]; isInEngine && len(order.Changed) > 0 {
		e.isBehind[order.Member.Name] = true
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

func (e *engineLag) learn(made session.Build) {
	if made.InEngine() || made.Patched != nil {
		e.set(made.BuiltAs(), !made.InEngine())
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
