// Package build turns a project into images.
package build

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/pkg/image"
)

// Target is one image to build. Exactly one builder must be set.
type Target struct {
	Name       string
	Dockerfile *Dockerfile
}

// Options are the settings of Run.
type Options struct {
	Platforms []ocispec.Platform // None means the builder's own.
	Args      map[string]string  // Build arguments, which win over a target's.
	// Log gives the writer for a target's output. Without it, output is dropped.
	Log func(Target) io.Writer
	// OnBuilt is called as soon as a target is built. Calls may overlap.
	OnBuilt func(Result)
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
		if err := target.check(); err != nil {
			return nil, err
		}
	}
	docker := newDockerBuilder(ctx)
	defer docker.close()
	results, failures := make([]Result, len(targets)), make([]error, len(targets))
	var running sync.WaitGroup
	for i, target := range targets {
		running.Go(func() {
			start, log := time.Now(), io.Discard
			if options.Log != nil {
				log = options.Log(target)
			}
			from, err := docker.build(ctx, target, options, log)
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

func (t Target) check() error {
	name, err := image.ParseName(t.Name)
	switch {
	case err != nil:
		return err
	case name.Tag() == "":
		return problem.Usage.Errorf("cannot build %s: a build needs a tag, not a digest", t.Name)
	case t.Dockerfile == nil:
		return problem.Usage.Errorf("cannot build %s: it has no builder", t.Name)
	}
	return nil
}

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
