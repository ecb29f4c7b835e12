// Package patchbuild makes a Dockerfile's image without BuildKit, where the files that have changed reach it only by
// COPY. The result is the last whole build with one more layer, which holds all changes since.
//
// A patch is exact or is not made. Whatever the package cannot vouch for is a refusal, and BuildKit then builds.
package patchbuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/internal/driver/cache"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/image"
)

// Patcher implements engine.Shortcut. It records every whole build, so that a later run can patch it.
type Patcher struct {
	// Image tells how the project knows the image that is built under a name, and whether to try a patch.
	Image func(name string) (key string, mayPatch bool)
	// Changes, if set, spares the search for changed files.
	Changes *Changes
	Sources image.Options
	// OnPatch is called before the engine gets the image. Calls may overlap.
	OnPatch func(ctx context.Context, patch *Patch)
	// OnWhole says why an image that may be patched is not. isNews is false if there was nothing to patch.
	OnWhole func(name, reason string, isNews bool)
}

var errNoWholeBuild = errors.New("there is no earlier whole build to patch")

// job is one build.
type job struct {
	*Patcher
	docker *engine.Engine
	build  engine.Build
	cache  cache.Cache
	key    digest.Digest // That of its record in the cache.

	plan     plan
	files    *buildContext
	settings settings
	pulled   []image.Name // The tags that the build reads and that the engine lacks.
}

// Build implements engine.Shortcut.
func (p *Patcher) Build(
	ctx context.Context, local engine.Local, build engine.Build, whole engine.WholeBuild,
) (digest.Digest, error) {
	key, mayPatch := p.Image(build.Name)
	j, err := p.newJob(ctx, local, build, key)
	if err != nil {
		if mayPatch {
			p.OnWhole(build.Name, err.Error(), true)
		}
		return whole(build.Log)
	}
	if mayPatch {
		id, err := j.patch(ctx)
		if err == nil {
			return id, nil
		}
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
		p.OnWhole(build.Name, err.Error(), !errors.Is(err, errNoWholeBuild))
	}
	return j.buildWhole(ctx, whole)
}

func (p *Patcher) newJob(ctx context.Context, local engine.Local, build engine.Build, key string) (*job, error) {
	docker, isDocker := local.(*engine.Engine)
	if !isDocker || docker.FoundByPodman() {
		return nil, errors.New("only Docker's builds can be patched")
	}
	if err := checkSettings(build); err != nil {
		return nil, err
	}
	store, err := cache.Writable(func(string) {}) // The build record gives this warning.
	if err != nil {
		return nil, err
	}
	j := &job{
		Patcher: p, docker: docker, build: build, cache: store,
		key: digest.FromString(fmt.Sprintf("whole build %d\n%s\n%s", formatVersion, build.Context, key)),
	}
	return j, j.readSettings(ctx)
}

// buildWhole notes the files before BuildKit reads them, so that any later change shows. A failure to note them only
// makes the next build a whole one too.
func (j *job) buildWhole(ctx context.Context, whole engine.WholeBuild) (digest.Digest, error) {
	draft, err := j.startRecord(ctx)
	if err != nil {
		return whole(j.build.Log)
	}
	defer draft.discard()
	log := &buildLog{digests: map[image.Name]digest.Digest{}}
	id, err := whole(io.MultiWriter(j.build.Log, log))
	if err != nil {
		return "", err
	}
	if log.hasTriggers {
		draft.refuse("a base image has ONBUILD instructions, which may read any file")
	}
	if draft.commit(ctx, id, log.digests) == nil {
		j.Changes.reset(j.key, id, nil)
	}
	return id, nil
}

// patch returns the engine's ID of the patch build, or why there is none.
func (j *job) patch(ctx context.Context) (digest.Digest, error) {
	last, err := openRecord(j.cache.NotePath(j.key))
	if err != nil {
		return "", errNoWholeBuild
	}
	defer last.close()
	if err := j.settings.compare(last.Settings); err != nil {
		return "", err
	}
	if last.Refusal != "" {
		return "", errors.New(last.Refusal)
	}
	// A loop asks the registries only when it looks at every file too, so that no save waits for the network.
	if _, isWatched := j.Changes.since(j.key, last.EngineID); !isWatched {
		if err := j.checkPulledImages(ctx, last.Pulled); err != nil {
			return "", err
		}
	}
	// The one waits for the engine, and the other for the disk.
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
		return "", err
	}
	entries, err := resolve(ctx, j.plan, j.files, base, changes)
	if err != nil {
		return "", err
	}
	patch, err := base.patchWith(j.build.Name, entries)
	if err != nil {
		return "", err
	}
	j.OnPatch(ctx, patch)
	return base.load(ctx, patch)
}
