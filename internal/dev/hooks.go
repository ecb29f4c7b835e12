package dev

import (
	"context"
	"sync"
	"time"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session"
)

// sharedHooks runs the commands that surround the builds of several images, once for builds that overlap.
type sharedHooks struct {
	// mu is held while any hook runs, since two runs would write the same files.
	mu     sync.Mutex
	groups map[spec.Hooks]*hookGroup
}

// hookGroup is the builds under way that have the same hooks.
type hookGroup struct {
	builds    int
	began     time.Time // When the last good run of the hooks before the builds began.
	hasFailed bool
}

// enter runs the hooks that come before a build, unless they have run since the save. They may generate code from it.
// The caller passes its build's error to leave. The last build to leave runs the other hooks, if none has failed.
func (s *sharedHooks) enter(
	ctx context.Context, hooks spec.Hooks, saved time.Time,
) (leave func(context.Context, error) error, _ error) {
	if hooks == nil {
		return func(_ context.Context, err error) error { return err }, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	group := s.groups[hooks]
	if group == nil {
		group = &hookGroup{}
	}
	if now := time.Now(); !group.began.After(saved) {
		if err := session.RunHooks(ctx, hooks, spec.Hooks.Before); err != nil {
			return nil, err
		}
		group.began = now
	}
	if s.groups == nil {
		s.groups = map[spec.Hooks]*hookGroup{}
	}
	s.groups[hooks] = group
	group.builds++
	return func(ctx context.Context, err error) error { return s.leave(ctx, hooks, err) }, nil
}

func (s *sharedHooks) leave(ctx context.Context, hooks spec.Hooks, failure error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	group := s.groups[hooks]
	group.builds--
	group.hasFailed = group.hasFailed || failure != nil
	if group.builds > 0 {
		return failure
	}
	delete(s.groups, hooks)
	if group.hasFailed {
		return failure
	}
	return session.RunHooks(ctx, hooks, spec.Hooks.After)
}
