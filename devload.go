// Package devload builds a project's images and puts them on the nodes of a development cluster,
// as the command of that name does. It is meant for a test suite's TestMain.
//
// It honours what the user has set up for the command: the clusters that `devload allow` recorded,
// the SSH settings, and the record of the last builds. The packages under pkg offer the single steps.
package devload

import (
	"cmp"
	"context"

	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Report says how each image fared on each node. An image's Ref is the name to give the tests' pods.
type Report = loaders.Report

// Source says where an image is, and what to call it.
type Source = image.Source

// BuildAndLoad builds the project's images for the nodes' platforms, and loads each as soon as it is built.
// No names means all. With a nil error, a pod can start from each image on every node that did not skip it.
//
// The report is never nil. After a failure, it holds the images that got as far as the nodes.
func BuildAndLoad(ctx context.Context, options Options, names ...string) (*Report, error) {
	return run(ctx, options, func(ctx context.Context, s *session.Session) (session.Result, error) {
		return s.Build(ctx, session.BuildRequest{Names: names, Args: options.BuildArgs, Jobs: options.Jobs, Load: true})
	})
}

// Load is BuildAndLoad for images that exist already. A name means its newest build, whether that is
// in the project's record or in the engine. With no sources, it loads what was last built in the project.
func Load(ctx context.Context, options Options, sources ...Source) (*Report, error) {
	return run(ctx, options, func(ctx context.Context, s *session.Session) (session.Result, error) {
		if len(sources) == 0 {
			return s.LoadLastBuilds(ctx, "")
		}
		return s.Load(ctx, sources)
	})
}

// Allow lets devload write to the cluster though it is not on this machine, as `devload allow` does.
// The user's configuration keeps that permission. Options.AllowedContexts allows a single call.
func Allow(ctx context.Context, options Options) error {
	_, err := run(ctx, options, func(ctx context.Context, s *session.Session) (session.Result, error) {
		if options.Wait > 0 {
			if _, err := s.Cluster(ctx); err != nil {
				return session.Result{}, err
			}
		}
		_, _, err := s.SetAllowed(ctx, true)
		return session.Result{}, err
	})
	return err
}

type operation func(context.Context, *session.Session) (session.Result, error)

func run(ctx context.Context, options Options, do operation) (*Report, error) {
	empty := &Report{Images: []loaders.ImageReport{}}
	if err := options.check(); err != nil {
		return empty, err
	}
	if options.Log != nil {
		ctx = event.Listen(ctx, logTo(options.Log))
	}
	if options.OnEvent != nil {
		ctx = event.Listen(ctx, options.OnEvent)
	}
	s := session.New(options.forSession())
	defer s.Close()
	result, err := do(ctx, s)
	if err == nil {
		_, err = s.Finish(ctx, result)
	}
	if err != nil && ctx.Err() != nil {
		// The step that was running blames a node or a server, but the real cause is that ctx has ended.
		err = codeOfEnded(ctx.Err()).Errorf("%w", context.Cause(ctx))
	}
	return cmp.Or(result.Report, empty), err
}
