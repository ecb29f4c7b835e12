package session

import (
	"context"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/app/record"
	"github.com/devload/devload/internal/driver/engine"
)

// dropReplaced removes the build that a new one has replaced, unless a name, a container or a record still has it.
// A failure costs only disk space.
func (s *Session) dropReplaced(ctx context.Context, before, now record.Build) {
	if before.Source == "" || before.Source == now.Source {
		return
	}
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
		s.observer.OnDetail("the engine keeps the earlier build: " + err.Error())
	}
}

func usesImage(builds []record.Build, id digest.Digest) bool {
	return slices.ContainsFunc(builds, func(each record.Build) bool { return each.EngineID() == id })
}
