package session

import (
	"context"
	"errors"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/session/local"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// forgotten is what forgetBuilds has removed, or in a dry run, would remove.
type forgotten struct {
	Images []string // The names that have gone from the engine.
	// Engine and Cache are bytes. Neither counts the layers that other images still have.
	Engine, Cache int64
}

// forgetBuilds removes the last builds of these names, of any project: from the engine, the cache and the records.
func (s *Session) forgetBuilds(
	ctx context.Context, matches func(image.Name) bool, dryRun bool,
) (freed forgotten, _ error) {
	var gone, kept []record.Build
	for _, each := range record.All() {
		if name, err := image.ParseName(each.Name); err == nil && matches(name) {
			gone = append(gone, each)
		} else {
			kept = append(kept, each)
		}
	}
	var failures []error
	var done []record.Build
	counted := map[digest.Digest]bool{}
	for _, each := range gone {
		removed, err := s.removeFromEngine(ctx, each, kept, dryRun)
		if errdefs.IsConflict(err) {
			event.Warnf(ctx, "the engine keeps %s, since a container uses it", each.Name)
		} else {
			failures = append(failures, err)
		}
		if err != nil {
			kept = append(kept, each) // The record stays, so that a later prune can finish the work.
			continue
		}
		if len(removed.Tags) > 0 && !slices.Contains(freed.Images, each.Name) {
			freed.Images = append(freed.Images, each.Name)
		}
		if !counted[removed.ID] {
			freed.Engine, counted[removed.ID] = freed.Engine+removed.Size, true
		}
		done = append(done, each)
		freed.Cache += patchbuild.Forget(each.Notes, dryRun)
	}
	freed.Engine += s.freeWarmCaches(ctx, done, dryRun)
	freed.Cache += record.DropBlobs(done, kept, dryRun)
	if !dryRun {
		failures = append(failures, record.Forget(done))
	}
	return freed, errors.Join(failures...)
}

// freeWarmCaches removes the cache mounts of the builds' Dockerfiles from the engine, and returns their size.
func (s *Session) freeWarmCaches(ctx context.Context, builds []record.Build, dryRun bool) (freed int64) {
	var families []string
	for _, each := range builds {
		if each.Caches != "" {
			families = append(families, each.Caches)
		}
	}
	if len(families) == 0 {
		return 0
	}
	builder, _ := s.engines.ImageEngine(ctx) // Nodes can be pruned with no engine.
	docker, isDocker := builder.(*engine.Engine)
	if !isDocker || docker.IsPodman(ctx) {
		return 0
	}
	freed, err := docker.RemoveCacheMounts(ctx, families, dryRun)
	if err != nil {
		event.Warnf(ctx, "the engine keeps the caches of warm builds: %s; `docker builder prune` frees them", err)
	}
	return freed
}

// removeFromEngine returns what it has removed: Tags is set if the name has gone, and Size if the image has.
func (s *Session) removeFromEngine(
	ctx context.Context, built record.Build, kept []record.Build, dryRun bool,
) (removed engine.Image, _ error) {
	id := built.EngineID()
	if id == "" {
		id = s.copyInEngine(ctx, built)
	}
	if id == "" {
		return removed, nil
	}
	builder, err := s.engines.ImageEngine(ctx)
	if err != nil {
		return removed, err
	}
	stored, err := builder.Image(ctx, id.String())
	if problem.CodeOf(err) == problem.ImageNotFound {
		return removed, nil
	}
	name, _ := image.ParseName(built.Name)
	isOwnName := func(tag string) bool { return local.IsSameName(tag, name) }
	docker, isDocker := builder.(*engine.Engine)
	switch {
	case err != nil:
		return removed, err
	case slices.ContainsFunc(stored.Tags, isOwnName):
		removed.Tags = []string{built.Name}
		if len(stored.Tags) == 1 && isDocker {
			removed.ID, removed.Size = id, docker.OwnSize(ctx, id)
		}
		if !dryRun {
			err = builder.Untag(ctx, built.Name)
		}
	case isDocker && !stored.HasName() && !usesImage(kept, id):
		removed.ID, removed.Size = id, docker.OwnSize(ctx, id)
		if !dryRun {
			err = docker.RemoveUnnamed(ctx, id)
		}
	}
	return removed, err
}

// copyInEngine finds the engine's copy of a build in the cache, as made for skaffold or for an image built on it.
func (s *Session) copyInEngine(ctx context.Context, built record.Build) digest.Digest {
	options := s.imageOptions()
	options.IDsOnly = true
	set, err := image.Open(ctx, options, image.InEngine(built.Name))
	if err != nil {
		return "" // Such a build needs no engine.
	}
	defer set.Close()
	if !image.Name(built.Ref).IsRefOf(set.Images[0].ID()) {
		return ""
	}
	return set.Images[0].Variants[0].EngineID
}
