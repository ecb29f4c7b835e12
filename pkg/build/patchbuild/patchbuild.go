// Package patchbuild makes a Dockerfile's image without BuildKit, where the files that have changed reach it only by
// COPY. The result is the last whole build with one more layer, which holds all changes since.
//
// A patch is exact or is not made. Whatever the package cannot vouch for is a refusal, and BuildKit then builds.
// The same view of the files also keeps BuildKit from missing an edit in a whole build.
package patchbuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/image"
)

// Patcher implements engine.Shortcut. It records every whole build, so that a later run can patch it.
// Calls of its functions may overlap.
type Patcher struct {
	// Image says how the project knows the image that is built under a name, and whether to try a patch.
	Image func(name string) (key string, mayPatch bool)
	// InCache keeps patch builds in devload's cache, so that the engine's name stays on the whole build.
	InCache bool
	// Changes, if set, spares the search for changed files.
	Changes *Changes
	Sources image.Options
	// Refuse says why a patch must not become the image, if there is a reason. A whole build then follows OnPatch.
	Refuse func(ctx context.Context, patch *Patch) error
	// OnPatch is called as soon as a patch's files are known.
	OnPatch func(ctx context.Context, patch *Patch)
	// OnWhole says why an image that may be patched is not. isNews is false if there was nothing to patch.
	OnWhole func(name, reason string, isNews bool)
	// OnBuilt is called for each image that Docker has built, or that was patched.
	OnBuilt func(Outcome)
}

// Outcome is how an image was made.
type Outcome struct {
	Name   string
	Source string // What opens the image.
	Patch  *Patch // Nil for a whole build.
	// Base is set for a patch build in the cache. It is the engine's image that holds the lower layers.
	Base *engine.Image
	// Notes is the key under which the cache describes the image's files. Forget takes it.
	Notes digest.Digest
}

var (
	errNoWholeBuild = errors.New("there is no earlier whole build to patch")
	errNotDocker    = errors.New("only Docker's builds can be patched")
)

// job is one build.
type job struct {
	*Patcher
	docker *engine.Engine // Nil for nerdctl, which makes only whole builds.
	build  engine.Build
	cache  cache.Cache
	key    digest.Digest // That of its record in the cache.

	plan     plan
	files    *buildContext // Nil if the build's settings rule out a patch.
	settings settings
	pulled   []image.Name // The tags that the build reads and that the engine lacks.
	ahead    *patchAhead  // Set if a whole build follows a patch.
}

// Build implements engine.Shortcut.
func (p *Patcher) Build(
	ctx context.Context, local engine.Local, build engine.Build, whole engine.WholeBuild,
) (source string, _ error) {
	key, mayPatch := p.Image(build.Name)
	j, err := p.newJob(local, build, key)
	if err != nil {
		if mayPatch {
			p.OnWhole(build.Name, err.Error(), true)
		}
		// Nothing says what BuildKit has of the context, so it must read every file.
		id, err := whole(build.Log, engine.NewContextKey())
		return id.String(), err
	}
	outcome, err := j.run(ctx, mayPatch, whole)
	if err != nil {
		return "", err
	}
	outcome.Name, outcome.Notes = build.Name, j.key
	p.OnBuilt(outcome)
	return outcome.Source, nil
}

func (p *Patcher) newJob(local engine.Local, build engine.Build, key string) (*job, error) {
	docker, isDocker := local.(*engine.Engine)
	if isDocker && docker.FoundByPodman() {
		return nil, errNotDocker
	}
	store, err := cache.Writable(func(string) {}) // The build record gives this warning.
	if err != nil {
		return nil, err
	}
	return &job{
		Patcher: p, docker: docker, build: build, cache: store,
		key: digest.FromString(fmt.Sprintf("whole build %d\n%s\n%s", formatVersion, build.Context, key)),
	}, nil
}

func (j *job) run(ctx context.Context, mayPatch bool, whole engine.WholeBuild) (Outcome, error) {
	refusal := j.readSettings(ctx)
	if mayPatch && refusal == nil {
		var patched Outcome
		patched, refusal = j.patch(ctx)
		if refusal == nil {
			return patched, nil
		}
	}
	if ctx.Err() != nil {
		return Outcome{}, context.Cause(ctx)
	}
	if mayPatch {
		j.OnWhole(j.build.Name, refusal.Error(), !errors.Is(refusal, errNoWholeBuild))
	}
	id, err := j.buildWhole(ctx, whole)
	return Outcome{Source: id.String()}, err
}

// patch makes the patch build, or says why there is none.
func (j *job) patch(ctx context.Context) (Outcome, error) {
	last, err := openRecord(j.cache.NotePath(j.key))
	if err != nil {
		return Outcome{}, errNoWholeBuild
	}
	defer last.close()
	if err := j.checkRecord(ctx, last); err != nil {
		return Outcome{}, err
	}
	// Open the base while the context is scanned: one waits for the engine, the other for the disk.
	var base *base
	var opening errgroup.Group
	opening.Go(func() (err error) {
		base, err = j.openBase(ctx, last)
		return err
	})
	changes, err := j.findChanges(ctx, last)
	baseErr := opening.Wait()
	if baseErr == nil {
		defer base.close()
	}
	if err := cmp.Or(err, j.plan.checkReaders(changes), baseErr); err != nil {
		return Outcome{}, err
	}
	entries, err := resolve(ctx, j.plan, j.files, base, changes)
	if err != nil {
		return Outcome{}, err
	}
	patch, err := base.patchWith(j.build.Name, entries)
	if err != nil {
		return Outcome{}, err
	}
	var refusal error
	if patch.layer != nil {
		refusal = j.Refuse(ctx, patch)
	}
	patch.WholeFollows = refusal != nil
	j.OnPatch(ctx, patch)
	if refusal != nil {
		j.ahead = base.aheadWith(patch, changes)
		return Outcome{}, refusal
	}
	if j.InCache {
		return base.putInCache(ctx, patch)
	}
	id, err := base.load(ctx, patch)
	return Outcome{Source: id.String(), Patch: patch}, err
}

// checkRecord refuses a whole build that differs from a new one in more than the files of the context.
func (j *job) checkRecord(ctx context.Context, last *record) error {
	if err := j.settings.compare(last.Settings); err != nil {
		return err
	}
	if last.Refusal != "" {
		return errors.New(last.Refusal)
	}
	// A loop asks the registries only when it looks at every file too, so that no save waits for the network.
	if _, isWatched := j.Changes.since(j.key, last.EngineID); isWatched {
		return nil
	}
	return j.checkPulledImages(ctx, last.Pulled)
}
