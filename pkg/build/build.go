// Package build turns a project into images.
package build

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/image"
)

// Options are the settings of Run and Start.
type Options struct {
	Platforms []ocispec.Platform // None means the builder's own.
	Args      map[string]string  // Build arguments, which win over a target's.
	Sources   image.Options      // For opening base images.
	// Jobs is the most builds at once. Zero means one for each processor, but at least four.
	Jobs int
	// InLoop is for a caller that builds at every save. Patch builds then stay in devload's cache, so that the engine's
	// name stays on the last whole build. Warm builds keep more, and new layers are compressed less.
	InLoop bool
	// Cold turns warm builds off. NoCache also has BuildKit run every step of a Dockerfile again.
	Cold, NoCache bool
	// Changes is for a caller that watches the files. It spares a patch build the search for changed ones.
	Changes *patchbuild.Changes
	// Clients is optional; see package clients.
	Clients *clients.Clients
}

// Result is a built image, and how it was made.
type Result struct {
	Target Target
	// Source opens exactly this build, even after its name has moved on.
	Source image.Source
	Took   time.Duration

	// FromDockerfile is true if a [Dockerfile] has made the image. Only then can the fields below be set.
	FromDockerfile bool
	// Patch is set for a patch build. It lists the files that differ from the last whole build.
	Patch *patchbuild.Patch
	// Syncs take a container from the files of [Job.Patch] to those of a whole build.
	Syncs patchbuild.Syncs
	// Notes is the key under which the cache describes the image's files. [patchbuild.Forget] takes it.
	Notes digest.Digest
	// Warm names the toolchains whose caches a whole build had.
	Warm []string
	// Caches starts the ID of each cache mount that warm builds of the Dockerfile have made.
	Caches string
}

// Run builds the targets side by side, each after those that it needs. One that fails stops only the targets
// that need it. The results, in the targets' order, hold those that succeeded. The builders' output becomes events.
func Run(ctx context.Context, targets []Target, options Options) ([]Result, error) {
	batch, err := Start(ctx, targets, options)
	if err != nil {
		return nil, err
	}
	return batch.Wait(ctx)
}

// Batch is builds that are under way.
type Batch struct {
	Jobs []*Job // In the targets' order.

	scheduling     sync.WaitGroup
	releaseClients func()
}

// Start is Run for a caller that acts on each image as soon as it is built. The caller follows each [Job] in a
// goroutine of its own, since one may wait for another, and then calls Wait.
func Start(ctx context.Context, targets []Target, options Options) (*Batch, error) {
	for _, target := range targets {
		if err := target.Check(); err != nil {
			return nil, err
		}
	}
	// The builds and their base images all use one connection to the engine.
	shared, release := clients.OrNew(cmp.Or(options.Clients, options.Sources.Clients), clients.Target{})
	options.Clients, options.Sources.Clients = shared, shared
	jobs, err := link(ctx, targets, options)
	if err != nil {
		release()
		return nil, err
	}
	batch := &Batch{Jobs: jobs, releaseClients: release}
	all := schedule{options: options, tools: newDockerTools(ctx, options.Clients)}
	batch.scheduling.Go(func() { all.run(ctx, jobs) })
	return batch, nil
}

// Wait accepts every patch build that is still undecided, and returns what Run does. It takes the context of Start.
func (b *Batch) Wait(ctx context.Context) ([]Result, error) {
	for _, each := range b.Jobs {
		each.decide(nil)
	}
	b.scheduling.Wait()
	b.releaseClients()
	trimCaches()
	return collect(ctx, b.Jobs)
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
func collect(ctx context.Context, jobs []*Job) ([]Result, error) {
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
