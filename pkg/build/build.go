// Package build turns a project into images.
package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/cache"
	"github.com/devload/devload/internal/driver/clients"
	"github.com/devload/devload/pkg/image"
)

// Target is one image to build. Exactly one builder must be set.
type Target struct {
	Name       string
	Dockerfile *Dockerfile
	Go         *Go
	Wasm       *Wasm
}

// Options are the settings of Run.
type Options struct {
	Platforms []ocispec.Platform // None means the builder's own.
	Args      map[string]string  // Build arguments, which win over a target's.
	Sources   image.Options      // For opening base images.
	// Log gives the writer for a target's output. Without it, output is dropped.
	Log func(Target) io.Writer
	// OnBuilt is called as soon as a target is built. Calls may overlap.
	OnBuilt func(Result)
	// OnWarning, if set, is told what could not be kept where it belongs. Calls may overlap, and may repeat.
	OnWarning func(message string)
	// Clients are the connections that a session of devload shares. Other callers leave it nil.
	Clients *clients.Clients
}

func (o Options) warn(message string) {
	if o.OnWarning != nil {
		o.OnWarning(message)
	}
}

// Result is a built image.
type Result struct {
	Target Target
	// Source opens exactly this build, even after its name has moved on.
	Source image.Source
	Took   time.Duration
}

// Run builds the targets side by side. One that fails does not stop the others,
// and the results, in the targets' order, hold those that succeeded.
func Run(ctx context.Context, targets []Target, options Options) ([]Result, error) {
	for _, target := range targets {
		if err := target.Check(); err != nil {
			return nil, err
		}
	}
	store, storeErr := cacheFor(targets, options)
	if store.Folder != "" {
		defer store.Trim(cache.Limit, nil, false)
	}
	docker := newDockerBuilder(ctx)
	defer func() { docker.close() }()
	results, failures := make([]Result, len(targets)), make([]error, len(targets))
	var running sync.WaitGroup
	for i, target := range targets {
		running.Go(func() {
			start, log := time.Now(), io.Discard
			if options.Log != nil {
				log = options.Log(target)
			}
			work := job{target: target, options: options, log: log, cache: store, cacheErr: storeErr, docker: docker}
			from, err := work.run(ctx)
			if failures[i] = err; err == nil {
				results[i] = Result{Target: target, Source: image.Source{From: from, As: target.Name}, Took: time.Since(start)}
				if options.OnBuilt != nil {
					options.OnBuilt(results[i])
				}
			}
		})
	}
	running.Wait()
	return collect(ctx, results, failures)
}

// cacheFor looks for a cache that can be written only if a target needs one.
func cacheFor(targets []Target, options Options) (cache.Cache, error) {
	if slices.ContainsFunc(targets, func(target Target) bool { return target.Dockerfile == nil }) {
		return cache.Writable(options.warn)
	}
	return cache.Default()
}

// job is one target's build.
type job struct {
	target  Target
	options Options
	log     io.Writer
	cache   cache.Cache
	// cacheErr is why there is no cache. A Dockerfile is built all the same.
	cacheErr error
	docker   *dockerBuilder
}

// run returns the source that opens the build.
func (j job) run(ctx context.Context) (source string, err error) {
	switch {
	case j.target.Dockerfile != nil:
		return j.docker.build(ctx, j.target, j.options, j.log)
	case j.cacheErr != nil:
		return "", j.cacheErr
	case j.target.Go != nil:
		source, err = j.target.Go.build(ctx, j)
	default:
		source, err = j.target.Wasm.build(ctx, j)
	}
	if err != nil {
		return "", fmt.Errorf("build %s: %w", j.target.Name, err)
	}
	return source, nil
}

// Check finds the mistakes in a target that need no build to show.
func (t Target) Check() error {
	name, err := image.ParseName(t.Name)
	switch w := t.Wasm; {
	case err != nil:
		return err
	case name.Tag() == "":
		return problem.Usage.Errorf("%s has a digest, which a build cannot choose; give it a tag", t.Name)
	case name.IsRef():
		return problem.Usage.Errorf("%s is a content reference, which a build cannot choose; give it an ordinary tag", t.Name)
	case !exactlyOne(t.Dockerfile != nil, t.Go != nil, w != nil):
		return problem.Usage.Errorf("%s needs exactly one builder: dockerfile, go or wasm", t.Name)
	case w != nil && (!exactlyOne(w.Go != "", w.Cargo != "", w.File != "") || w.Target != "" && w.Cargo == "" || w.Command != "" && w.File == ""):
		return problem.Usage.Errorf("the wasm of %s needs exactly one of: go; cargo, with an optional target; file, with an optional command", t.Name)
	}
	return nil
}

func exactlyOne(a, b, c bool) bool { return a != b != c && (!a || !b) }

func collect(ctx context.Context, all []Result, failures []error) (built []Result, err error) {
	var distinct []error
	seen := map[string]bool{} // A stopped engine fails every target alike.
	for i, failure := range failures {
		if failure == nil {
			built = append(built, all[i])
		} else if !seen[failure.Error()] {
			seen[failure.Error()] = true
			distinct = append(distinct, failure)
		}
	}
	if len(distinct) > 0 && ctx.Err() != nil {
		return built, context.Cause(ctx)
	}
	return built, problem.BuildFailed.Default(errors.Join(distinct...))
}
