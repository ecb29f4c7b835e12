package patchbuild

import (
	"context"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/build/dockerfile"
	"github.com/devload/devload/pkg/image"
)

// Runner runs the builder, with its output going to log. It returns the engine's ID of the image.
type Runner func(log io.Writer, contextKey string) (digest.Digest, error)

// Syncs are what takes a container from the planned patch build, or from the early sync, to a whole build.
type Syncs struct {
	// Patches are to be synced in turn. There are none if the container has to be replaced.
	Patches []*Patch
	// Refusal is why an early sync has no sequel.
	Refusal error
}

// Whole makes a whole build and records it, so that a later one can be a patch build.
//
// It notes the files before BuildKit reads them, so that any later change shows. A failure to note them only
// makes the next build a whole one too.
func (j *Job) Whole(ctx context.Context, run Runner) (id digest.Digest, syncs Syncs, err error) {
	if j.Changes != nil {
		run = j.notingTriggers(ctx, run)
	}
	if j.key == "" {
		// Nothing says what BuildKit has of the context, so it must read every file.
		id, err = run(j.build.Log, engine.NewContextKey())
		return id, syncs, err
	}
	var draft *recordDraft
	if j.unpatchable == nil {
		draft, _ = j.startRecord(ctx)
	}
	if draft == nil {
		id, err = j.runBuildKit(ctx, run, j.build.Log, nil)
		return id, syncs, err
	}
	defer draft.discard()
	expected := j.expectedOfPatch(ctx)
	j.Close() // Windows cannot replace a record that is open.
	known := j.files
	if draft.followsLink || j.hadTriggers() {
		known = nil
	}
	log := &buildLog{digests: j.askForNamedContexts(ctx)}
	id, err = j.runBuildKit(ctx, run, io.MultiWriter(j.build.Log, log), known)
	if err != nil {
		return "", syncs, err
	}
	if log.hasTriggers {
		draft.refuse(triggersRefusal)
	}
	made, err := draft.commit(ctx, id, log.digests)
	if err != nil {
		return id, syncs, nil // The next build is a whole one too.
	}
	j.Changes.reset(j.key, id, nil)
	switch {
	case expected != nil && expected.isMetBy(made):
		syncs.Patches = j.replacementOf(ctx, j.patch, id)
	case j.early != nil:
		// A newer save waits for this, since its own sync can only start from the files of this build.
		syncs = j.catchUp(context.WithoutCancel(ctx))
	}
	return id, syncs, nil
}

// catchUp compares the new whole build with the one that the early sync has started from.
func (j *Job) catchUp(ctx context.Context) Syncs {
	if err := j.openLast(ctx); err != nil {
		return Syncs{Refusal: err}
	}
	late, err := j.late(ctx)
	if err != nil {
		return Syncs{Refusal: err}
	}
	return Syncs{Patches: append([]*Patch{late}, j.replacementOf(ctx, late, j.last.EngineID)...)}
}

// notingTriggers tells the watcher of ONBUILD instructions, also in a build that fails or can never be patched.
func (j *Job) notingTriggers(ctx context.Context, run Runner) Runner {
	return func(log io.Writer, contextKey string) (digest.Digest, error) {
		seen := &buildLog{digests: map[image.Name]digest.Digest{}}
		id, err := run(io.MultiWriter(log, seen), contextKey)
		if seen.hasTriggers || j.hasBaseWithTriggers(ctx) {
			j.Changes.noteTriggers(j.build.Context)
		}
		return id, err
	}
}

// hasBaseWithTriggers is for podman and Docker's classic builder, whose output does not show ONBUILD instructions.
// Both leave each base in the engine.
func (j *Job) hasBaseWithTriggers(ctx context.Context) bool {
	if j.docker == nil {
		return false
	}
	text, _ := os.ReadFile(j.build.Dockerfile) // The build has reported a missing file.
	options := dockerfile.OptionsOf(j.build)
	return slices.ContainsFunc(dockerfile.Read(text, options).Stages, func(stage *dockerfile.Stage) bool {
		if stage.Base.Image == "" {
			return false
		}
		stored, _ := j.docker.Image(ctx, stage.Base.Image) // BuildKit keeps a base to itself.
		return len(stored.OnBuild) > 0
	})
}

const triggersRefusal = "a base image has ONBUILD instructions, which may read any file"

// hadTriggers reports whether the last whole build ran instructions that its Dockerfile does not show.
func (j *Job) hadTriggers() bool {
	last, err := openRecord(j.cache.NotePath(j.key))
	if err != nil {
		return false
	}
	defer last.close()
	return last.Refusal == triggersRefusal
}

// expectation is what a whole build must share with the last one, to have the files of a patch build.
type expectation struct {
	lower  []digest.Digest // The layers below the first COPY that can be patched.
	pulled map[image.Name]digest.Digest
}

// expectedOfPatch returns nil if no patch build was planned, or if a file has changed since.
func (j *Job) expectedOfPatch(ctx context.Context) *expectation {
	if j.patch == nil {
		return nil
	}
	found := map[string]change{}
	err := j.compare(ctx, j.last, root, found)
	hasChanged := func(then change) bool { return !found[then.path].now.isSame(then.now) }
	if err != nil || len(found) != len(j.changes) || slices.ContainsFunc(j.changes, hasChanged) {
		return nil
	}
	levels, _ := levelsOf(j.plan.tail, j.base.config) // On a failure, every layer has to match.
	lower := j.last.DiffIDs
	for _, each := range levels {
		if each.step != nil && each.position != noLayer {
			lower = lower[:each.position]
		}
	}
	return &expectation{lower: lower, pulled: j.last.Pulled}
}

// isMetBy is false if the whole build has taken a newer base, or has run a step again with another result.
func (e *expectation) isMetBy(made wholeBuild) bool {
	return made.Refusal == "" && maps.Equal(made.Pulled, e.pulled) && startsWith(made.DiffIDs, e.lower)
}

func startsWith(layers, lower []digest.Digest) bool {
	return len(layers) >= len(lower) && slices.Equal(layers[:len(lower)], lower)
}

// replacementOf describes a whole build that has the files of a patch, so that synced pods can stay.
// It returns one Patch, or none if the image cannot be opened.
func (j *Job) replacementOf(ctx context.Context, patch *Patch, engineID digest.Digest) []*Patch {
	options := j.Sources
	options.IDsOnly = true
	set, err := image.Open(ctx, options, image.Source{From: image.EnginePrefix + engineID.String(), As: j.build.Name})
	if err != nil {
		return nil // The load reports it.
	}
	defer set.Close()
	id := set.Images[0].ID()
	return []*Patch{{Name: patch.Name, ID: id, BaseID: id, Replaces: patch.ID, Volumes: patch.Volumes}}
}
