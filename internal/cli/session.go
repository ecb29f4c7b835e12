package cli

import (
	"context"

	"github.com/devload/devload/internal/session"
)

// newSession starts the session of one command, which must close it.
func (a *app) newSession(flags loadFlags) *session.Session {
	return session.New(a.sessionOptions(flags))
}

func (a *app) sessionOptions(flags loadFlags) session.Options {
	load := flags.Options
	load.SSH.User = a.sshUser
	load.MayPrompt = isTerminal(a.streams.Err)
	return session.Options{
		Target:            a.target,
		ContextIsFromHook: a.contextIsFromHook,
		Wait:              a.wait,
		AllowedContexts:   a.allowedContexts,
		Namespace:         a.namespace,
		AllNamespaces:     a.allNamespaces,
		File:              a.file.last(),
		EarlierFiles:      a.file[:max(0, len(a.file)-1)],
		Profiles:          a.profiles,
		Stdin:             a.stdin(),
		CacheSize:         a.cacheSize,
		Offline:           flags.offline,
		Load:              load,
		Rollout:           flags.rollout,
		Prune:             flags.prunes,
		Keep:              flags.keep,
	}
}

// finishLoad shows what was built and loaded, and only then has the session roll out and prune.
// err is the failure that came with the result.
func (a *app) finishLoad(ctx context.Context, s *session.Session, result session.Result, err error) error {
	a.showResult(result)
	if err != nil {
		return err
	}
	workloads, err := s.Finish(ctx, result)
	if workloads != nil {
		a.extra["rollout"] = workloads
	}
	return err
}
