package session

import (
	"context"
	"fmt"
	"os"

	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/project/skaffold"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// handToSkaffold leaves the image where skaffold will look: in its registry, or in the engine.
func (b *batch) handToSkaffold(ctx context.Context, source image.Source, built *image.Image) error {
	switch {
	case b.request.Skaffold == nil:
		return nil
	case b.request.Skaffold.Push:
		return loaders.Push(ctx, built, b.session.options.Load.Registry)
	}
	return build.ToEngine(ctx, source, b.options)
}

func (b *batch) writeSkaffoldBuilds(path string, builds []Build) error {
	entries := []skaffold.Build{}
	for _, each := range builds {
		entries = append(entries, skaffold.Build{
			ImageName: project.SkaffoldName(b.request.Project.Images[each.entry.Order]),
			Tag:       each.Ref.Short(),
		})
	}
	data, err := skaffold.EncodeBuilds(entries)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, data, 0o644); err != nil {
		return fmt.Errorf("write the file of builds: %w; check --file-output", err)
	}
	return nil
}
