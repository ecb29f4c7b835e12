package session

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/devload/devload/internal/project/skaffold"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// imagesMeantBy picks the image that Tilt or skaffold means by a name. Both tools may put a
// registry before the name, and may turn the name's own slashes into underscores.
func imagesMeantBy(name string, images []spec.Image) []spec.Image {
	flat := strings.NewReplacer("/", "_", ".", "_", ":", "_")
	asked := "_" + flat.Replace(spec.Repository(name))
	best, longest := images, 0
	for i, each := range images {
		own := "_" + flat.Replace(spec.Repository(each.Name))
		if strings.HasSuffix(asked, own) && len(own) > longest {
			best, longest = images[i:i+1], len(own)
		}
	}
	return best
}

// handToSkaffold leaves the image where skaffold will look: in its registry, or in the engine.
func (b *Batch) handToSkaffold(ctx context.Context, source image.Source, built *image.Image) error {
	switch {
	case b.request.Skaffold == nil:
		return nil
	case b.request.Skaffold.Push:
		return loaders.Push(ctx, built, b.session.options.Load.Registry)
	}
	return build.ToEngine(ctx, source, b.options)
}

// skaffoldsName is the image's name as skaffold's file spells it, such as ko://example.com/App.
func (b *Batch) skaffoldsName(built Build) string {
	own := b.request.Project.Images[built.entry.Order]
	for _, label := range own.Labels {
		if strings.Contains(label, "://") {
			return label
		}
	}
	return spec.Repository(own.Name)
}

func (b *Batch) writeSkaffoldBuilds(path string, builds []Build) error {
	entries := []skaffold.Build{}
	for _, each := range builds {
		entries = append(entries, skaffold.Build{
			ImageName: b.skaffoldsName(each),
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
