// Package patchbuild makes a Dockerfile's image without BuildKit, where the files that have changed reach it only by
// COPY. The result is the last whole build with one more layer, which holds all changes since.
//
// A patch build is exact or is not made. The package refuses whatever it cannot prove, and BuildKit then builds.
// The package's record of the files also keeps BuildKit from missing an edit in a whole build.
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
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// Options are the settings of New.
type Options struct {
	// Key distinguishes the image from others that have the same context, whatever name it is built under.
	Key string
	// InCache keeps a patch build in devload's cache, so that the engine's name stays on the whole build.
	InCache bool
	// Changes, if set, spares the search for changed files.
	Changes *Changes
	// Mappings are for a patch build in the cache.
	Mappings []Mapping
	// MappingRefusal, if set, is why no patch layer may have their files.
	MappingRefusal error
	Sources        image.Options
}

// ErrNoWholeBuild is the usual reason for a first build to be a whole one.
var ErrNoWholeBuild = errors.New("there is no earlier whole build to patch")

var errNotDocker = errors.New("only Docker's builds can be patched")

// Job is one build of one image. The caller may ask for a Plan, then calls Store or Whole, and at last Close.
// After Whole, it may call PlanMappings and Store.
type Job struct {
	Options
	docker *engine.Engine // It is nil for nerdctl, which makes only whole builds.
	build  engine.Build
	cache  cache.Cache
	key    digest.Digest // The key of its record in the cache. It is empty if no record can be kept.
	// unpatchable is why no build with these settings can be patched, if there is a reason.
	unpatchable error

	plan     plan
	files    *buildContext // Nil if the build is unpatchable.
	settings settings
	pulled   []image.Name // The tags that the build reads and that the engine lacks.

	// Plan sets these.
	last    *record
	base    *base
	changes []change
	patch   *Patch

	early *early // Early sets it.
}

// New reads the build's Dockerfile and settings.
func New(ctx context.Context, local engine.Local, build engine.Build, options Options) *Job {
	docker, isDocker := local.(*engine.Engine)
	j := &Job{Options: options, docker: docker, build: build}
	if isDocker && docker.FoundByPodman() {
		j.unpatchable = errNotDocker
		return j
	}
	j.cache, j.unpatchable = cache.Writable(event.Drop(ctx, event.Warning)) // The build record gives this warning.
	if j.unpatchable == nil {
		j.key = digest.FromString(fmt.Sprintf("whole build %d\n%s\n%s", formatVersion, build.Context, options.Key))
		j.unpatchable = j.readSettings(ctx)
	}
	return j
}

// Notes is the key under which the cache describes the image's files, if it does. Forget takes it.
func (j *Job) Notes() digest.Digest { return j.key }

// Close releases the last whole build.
func (j *Job) Close() {
	if j.base != nil {
		j.base.close()
	}
	if j.last != nil {
		j.last.close()
	}
	j.base, j.last = nil, nil
}

// Plan works out the patch build, and stores no image. Its error is why the build has to be a whole one.
func (j *Job) Plan(ctx context.Context) (_ *Patch, err error) {
	if j.unpatchable != nil {
		return nil, j.unpatchable
	}
	j.last, err = openRecord(j.cache.NotePath(j.key))
	if err != nil {
		return nil, ErrNoWholeBuild
	}
	if err := j.checkRecord(ctx, j.last); err != nil {
		return nil, err
	}
	// Opening the base waits for the engine, and scanning the context waits for the disk, so they run side by side.
	var opening errgroup.Group
	opening.Go(func() (err error) {
		j.base, err = j.openBase(ctx)
		return err
	})
	j.changes, err = j.findChanges(ctx, j.last)
	baseErr := opening.Wait()
	if err := cmp.Or(j.last.refusal(), err, j.plan.checkReaders(j.changes), baseErr); err != nil {
		return nil, err
	}
	j.patch, err = resolve(ctx, j.base, j.changes)
	return j.patch, err
}

// openLast opens the whole build that has just been recorded.
func (j *Job) openLast(ctx context.Context) (err error) {
	j.Close()
	j.last, err = openRecord(j.cache.NotePath(j.key))
	if err != nil {
		return err
	}
	j.base, err = j.openBase(ctx)
	return err
}

// Store makes an image of the planned patch build.
// It returns what opens that image: the engine's ID of it, or a source in devload's cache.
func (j *Job) Store(ctx context.Context) (source string, _ error) {
	if j.InCache {
		return j.base.putInCache(ctx, j.patch)
	}
	id, err := j.base.load(ctx, j.patch)
	return id.String(), err
}

// checkRecord refuses a whole build that differs from a new one in more than the files of the context.
func (j *Job) checkRecord(ctx context.Context, last *record) error {
	if err := j.settings.compare(last.Settings); err != nil {
		return err
	}
	// Early can do without an exact record, since the build that follows it is compared with the last one.
	if last.Refusal != "" && last.Refusal != unsteadyRefusal {
		return last.refusal()
	}
	// A loop asks the registries only when it looks at every file too, so that no save waits for the network.
	if _, isWatched := j.Changes.since(j.key, last.EngineID); isWatched {
		return nil
	}
	return j.checkPulledImages(ctx, last.Pulled)
}
