package patchbuild

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/image"
)

// buildWhole notes the files before BuildKit reads them, so that any later change shows. A failure to note them only
// makes the next build a whole one too.
func (j *job) buildWhole(ctx context.Context, whole engine.WholeBuild) (digest.Digest, error) {
	if j.files == nil {
		return j.runBuildKit(ctx, whole, j.build.Log, nil)
	}
	draft, err := j.startRecord(ctx)
	if err != nil {
		return j.runBuildKit(ctx, whole, j.build.Log, nil)
	}
	defer draft.discard()
	isCatchingUp := j.ahead != nil && j.ahead.isCurrent(ctx, j)
	known := j.files
	if draft.followsLink || j.hadTriggers() {
		known = nil
	}
	log := &buildLog{digests: j.askForNamedContexts(ctx)}
	id, err := j.runBuildKit(ctx, whole, io.MultiWriter(j.build.Log, log), known)
	if err != nil {
		return "", err
	}
	if log.hasTriggers {
		draft.refuse(triggersRefusal)
	}
	if made, err := draft.commit(ctx, id, log.digests); err == nil {
		j.Changes.reset(j.key, id, nil)
		if isCatchingUp && j.ahead.isMatchedBy(made) {
			j.announceReplacement(ctx, id)
		}
	}
	return id, nil
}

const triggersRefusal = "a base image has ONBUILD instructions, which may read any file"

// hadTriggers reports whether the last whole build ran instructions that its Dockerfile does not show.
func (j *job) hadTriggers() bool {
	last, err := openRecord(j.cache.NotePath(j.key))
	if err != nil {
		return false
	}
	defer last.close()
	return last.Refusal == triggersRefusal
}

// patchAhead is a patch whose files the running containers may have got, and which a whole build follows.
type patchAhead struct {
	patch   *Patch
	changes []change
	lower   []digest.Digest // The layers below the first COPY that can be patched.
	pulled  map[image.Name]digest.Digest
}

func (b *base) aheadWith(patch *Patch, changes []change) *patchAhead {
	levels, _ := levelsOf(b.plan.tail, b.config) // The patch was made with these.
	lower := b.last.DiffIDs
	for _, each := range levels {
		if each.step != nil && each.position != noLayer {
			lower = lower[:each.position]
		}
	}
	return &patchAhead{patch: patch, changes: changes, lower: lower, pulled: b.last.Pulled}
}

// isCurrent reports whether the files are still those that the patch was made from.
func (a *patchAhead) isCurrent(ctx context.Context, j *job) bool {
	last, err := openRecord(j.cache.NotePath(j.key))
	if err != nil {
		return false
	}
	defer last.close()
	found := map[string]change{}
	if err := j.compare(ctx, last, root, found); err != nil {
		return false
	}
	hasChanged := func(then change) bool { return !found[then.path].now.isSame(then.now) }
	return len(found) == len(a.changes) && !slices.ContainsFunc(a.changes, hasChanged)
}

// isMatchedBy is false if the whole build has taken a newer base, or has run a step again with another result.
func (a *patchAhead) isMatchedBy(made wholeBuild) bool {
	return made.Refusal == "" && maps.Equal(made.Pulled, a.pulled) && startsWith(made.DiffIDs, a.lower)
}

func startsWith(layers, lower []digest.Digest) bool {
	return len(layers) >= len(lower) && slices.Equal(layers[:len(lower)], lower)
}

// announceReplacement says that a whole build has the files of the patch before it, so that no synced pod has to go.
func (j *job) announceReplacement(ctx context.Context, engineID digest.Digest) {
	options := j.Sources
	options.IDsOnly = true
	set, err := image.Open(ctx, options, image.Source{From: image.EnginePrefix + engineID.String(), As: j.build.Name})
	if err != nil {
		return // The load reports it.
	}
	defer set.Close()
	id, before := set.Images[0].ID(), j.ahead.patch
	j.OnPatch(ctx, &Patch{Name: before.Name, ID: id, BaseID: id, Replaces: before.ID, Volumes: before.Volumes})
}
