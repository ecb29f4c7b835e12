package session

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/devload/devload/internal/app/project"
	"github.com/devload/devload/internal/app/skaffold"
	"github.com/devload/devload/internal/load/publish"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// targetsMeantBy picks the target that Tilt or skaffold means by a name. Both tools may put a
// registry before the name, and may turn the name's own slashes into underscores.
func targetsMeantBy(name string, targets []build.Target) []build.Target {
	flat := strings.NewReplacer("/", "_", ".", "_", ":", "_")
	asked := "_" + flat.Replace(project.Repository(name))
	best, longest := targets, 0
	for i, target := range targets {
		own := "_" + flat.Replace(project.Repository(target.Name))
		if strings.HasSuffix(asked, own) && len(own) > longest {
			best, longest = targets[i:i+1], len(own)
		}
	}
	return best
}

// handToSkaffold leaves the image where skaffold will look: in its registry, or in the engine.
func (b *batch) handToSkaffold(ctx context.Context, source image.Source, built *image.Image) error {
	switch {
	case b.request.Skaffold == nil:
		return nil
	case b.request.Skaffold.Push:
		return loaders.Push(ctx, built, b.session.options.Load.Registry)
	case source.Kind() == image.CacheSource:
		users, err := b.session.engines.Engine(ctx)
		if err != nil {
			return err
		}
		return publish.ToEngine(ctx, users, built)
	}
	return nil
}

func writeSkaffoldBuilds(path string, builds []Build) error {
	entries := []skaffold.Build{}
	for _, each := range builds {
		entries = append(entries, skaffold.Build{
			ImageName: project.Repository(each.entry.Image),
			Tag:       each.Ref.Short(),
		})
	}
	data, err := skaffold.EncodeBuilds(entries)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, data, 0o644); err != nil {
		return fmt.Errorf("write the file of builds: %w; check BuildRequest.FileOutput", err)
	}
	return nil
}
