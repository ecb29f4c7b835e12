package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/build/dockerfile"
	"github.com/devload/devload/pkg/build/warm"
	"github.com/devload/devload/pkg/event"
)

// buildWarm makes a warm build where it can, and otherwise a plain one. It returns the toolchains that had caches.
func buildWarm(
	ctx context.Context, local engine.Local, build engine.Build, family warm.Family, request Request,
) (id digest.Digest, toolchains []string, err error) {
	text := dockerfileText(build, "")
	history := family.Recall(ctx, text)
	plan, refusal := planWarm(ctx, local, build, text, history, request.Options)
	if refusal != nil {
		if !errors.Is(refusal, warm.ErrNothingToKeep) {
			event.Detailf(ctx, "%s gets no warm build: %s", build.Name, refusal)
		}
		id, err = request.tools.buildWith(ctx, local, build, request)
		return id, nil, err
	}
	log := warm.NewLog(build.Log)
	id, err = runPlan(build, plan, log, func(changed engine.Build) (digest.Digest, error) {
		return request.tools.buildWith(ctx, local, changed, request)
	})
	mayBeCache, err := log.End(err)
	if err == nil && history.Succeed(log) {
		event.Notef(ctx, "%s is built without go's -a, which only defeats Go's cache; the program is the same",
			build.Name)
	}
	if !mayBeCache || ctx.Err() != nil {
		return id, plan.Toolchains, err
	}
	event.Notef(ctx, "%s has failed as a warm build, so it is built once more without the caches", build.Name)
	id, err = request.tools.buildWith(ctx, local, build, request)
	if err == nil {
		history.Strike()
	}
	if err == nil && history.HasGivenUp() {
		event.Notef(ctx, "%s gets no more warm builds until its Dockerfile changes", build.Name)
	}
	return id, nil, err
}

// planWarm returns why the build has to be a plain one, if it has.
func planWarm(
	ctx context.Context, local engine.Local, build engine.Build, text []byte, history *warm.History, options Options,
) (*warm.Plan, error) {
	docker, isDocker := local.(*engine.Engine)
	switch {
	case options.Cold:
		return nil, errors.New("warm builds are turned off")
	case !isDocker || docker.FoundByPodman():
		return nil, errors.New("its engine is not Docker")
	case engine.IsRemote(build.Context) || build.ReplacesFrontend():
		return nil, errors.New("only the build can read its Dockerfile")
	case history.HasGivenUp():
		return nil, errors.New("its last warm builds have failed")
	}
	refused := []string{"no-cache", "no-cache-filter"}
	if !options.InLoop {
		// A warm step would miss what plain builds have put in that cache, and they would miss its result.
		refused = append(refused, "cache-from", "cache-to")
	}
	if flag := build.FirstFlag(refused...); flag != "" {
		return nil, fmt.Errorf("it is built with the flag %s", flag)
	}
	reading := dockerfile.OptionsOf(build)
	reading.Inspect = func(name string) (engine.Image, error) { return docker.Image(ctx, name) }
	plan, err := warm.New(text, warm.Options{
		Reading: reading, ID: history.ID(), Incremental: options.InLoop,
		HasFile: func(name string) bool { return exists(filepath.Join(build.Context, name)) },
	})
	if err == nil && docker.IsPodman(ctx) {
		return nil, errors.New("its engine is not Docker")
	}
	return plan, err
}

// runPlan gives the builder the plan's Dockerfile under the name of the user's, with the ignore file that goes with it.
func runPlan(
	build engine.Build, plan *warm.Plan, log io.Writer, run func(engine.Build) (digest.Digest, error),
) (digest.Digest, error) {
	folder, err := buildtool.TemporaryFolder()
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	var failures []error
	write := func(name string, text []byte) string {
		failures = append(failures, os.WriteFile(filepath.Join(folder, name), text, 0o600))
		return filepath.Join(folder, name)
	}
	name := filepath.Base(build.Dockerfile)
	if patterns, err := os.ReadFile(build.Dockerfile + dockerIgnoreFile); !errors.Is(err, os.ErrNotExist) {
		failures = append(failures, err)
		write(name+dockerIgnoreFile, patterns)
	}
	build.Dockerfile, build.Log, build.Secrets = write(name, plan.Dockerfile), log, slices.Clone(build.Secrets)
	for _, id := range slices.Sorted(maps.Keys(plan.Secrets)) {
		build.Secrets = append(build.Secrets, engine.Secret{ID: id, File: write(id+".sh", []byte(plan.Secrets[id]))})
	}
	if err := errors.Join(failures...); err != nil {
		return "", err
	}
	return run(build)
}
