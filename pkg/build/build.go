// Package build turns a project into images.
package build

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/image"
)

// Options are the settings of Run.
type Options struct {
	Platforms []ocispec.Platform // None means the builder's own.
	Args      map[string]string  // Build arguments, which win over a target's.
	Sources   image.Options      // For opening base images.
	// Jobs is the most builds at once. Zero means one for each processor, but at least four.
	Jobs int
	// Log gives the writer for a target's output. Without it, output is dropped.
	Log func(Target) io.Writer
	// OnBuilt is called as soon as a target is built. Calls may overlap.
	OnBuilt func(Result)
	// Clients are the connections that a session of devload shares. Other callers leave it nil.
	Clients *clients.Clients
	// Shortcut is how a session of devload makes patch builds. Other callers leave it nil.
	Shortcut engine.Shortcut
}

// Result is a built image.
type Result struct {
	Target Target
	// Source opens exactly this build, even after its name has moved on.
	Source image.Source
	Took   time.Duration
	// Replacement is set for a whole build that has the very files of a refused patch build.
	Replacement *patchbuild.Patch
}

// Run builds the targets side by side, each after those that it needs. One that fails stops only the targets
// that need it. The results, in the targets' order, hold those that succeeded.
func Run(ctx context.Context, targets []Target, options Options) ([]Result, error) {
	for _, target := range targets {
		if err := target.Check(); err != nil {
			return nil, err
		}
	}
	defer trimCaches()

	// The builds and their base images all use one connection to the engine.
	shared, release := clients.OrNew(cmp.Or(options.Clients, options.Sources.Clients), clients.Target{})
	defer release()
	options.Clients = shared
	options.Sources.Clients = shared

	jobs, err := link(ctx, targets, options)
	if err != nil {
		return nil, err
	}
	schedule{options: options, tools: newDockerTools(ctx, shared)}.run(ctx, jobs)
	return collect(ctx, jobs)
}

func trimCaches() {
	for _, place := range cache.Places() {
		place.Cache().Trim(cache.Limit, nil, false)
	}
}

// setupError is a failure before a build has begun. Run does not put the target's name before it,
// since it either has the name already or, like a stopped engine, is the same for every target.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

// collect returns the builds that succeeded, and each different failure once. Causes come first.
func collect(ctx context.Context, jobs []*job) ([]Result, error) {
	var built []Result
	var causes, skips []error
	seen := map[string]bool{}
	for _, each := range jobs {
		switch {
		case each.failure == nil:
			built = append(built, each.result)
		case each.wasSkipped():
			skips = append(skips, each.failure)
		case !seen[each.failure.Error()]:
			seen[each.failure.Error()] = true
			causes = append(causes, each.failure)
		}
	}
	distinct := slices.Concat(causes, skips)
	if len(distinct) > 0 && ctx.Err() != nil {
		return built, context.Cause(ctx)
	}
	return built, problem.BuildFailed.Default(errors.Join(distinct...))
}
