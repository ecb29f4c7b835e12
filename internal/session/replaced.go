package session

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/pkg/event"
)

// dropReplaced removes the build that a new one has replaced, unless a name, a container or a record still has it.
// A failure costs only disk space.
func (s *Session) dropReplaced(ctx context.Context, earlier []record.Build, now record.Build) {
	at := slices.IndexFunc(earlier, func(each record.Build) bool { return each.Image == now.Image })
	if at < 0 || earlier[at].Source == now.Source {
		return
	}
	before := earlier[at]
	kept := append(record.All(), now)
	if before.Base.ID != "" {
		record.DropBlobs([]record.Build{before}, kept, false)
	}
	id := before.EngineID()
	if id == "" || usesImage(kept, id) {
		return
	}
	local, _ := s.engines.ImageEngine(ctx)
	docker, hasAPI := local.(*engine.Engine)
	// The untagged images of podman are its build cache.
	if !hasAPI || docker.FoundByPodman() {
		return
	}
	stored, err := docker.Image(ctx, id.String())
	if err != nil || stored.HasName() {
		return
	}
	if err := docker.RemoveUnnamed(ctx, id); err != nil {
		event.Detailf(ctx, "the engine keeps the earlier build: %s", err)
	}
}

// replaceIntermediate records an image that no load takes, only so that its next build can remove it.
func (j *Job) replaceIntermediate(ctx context.Context) {
	recorded := j.batch.record.Intermediates()
	earlier, _ := recorded.Builds() // There may be none.
	now := record.Build{Image: j.own.Key, Name: j.own.Name, Source: j.result.Source.From, Notes: j.result.Notes}
	_ = recorded.Save(event.Drop(ctx, event.Warning), now) // The record of the image that needs it reports any fault.
	j.batch.session.dropReplaced(ctx, earlier, now)
}

func usesImage(builds []record.Build, id digest.Digest) bool {
	return slices.ContainsFunc(builds, func(each record.Build) bool { return each.EngineID() == id })
}
