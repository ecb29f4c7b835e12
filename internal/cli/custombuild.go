package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/devload/devload/internal/app/project"
	"github.com/devload/devload/internal/app/skaffold"
	"github.com/devload/devload/internal/driver/cache"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// takeOrders fills in what Tilt's custom_build or skaffold's custom builder asks for in variables.
func (r *buildRequest) takeOrders() error {
	if r.as != "" || r.tag != "" {
		return nil
	}
	if order, ok := skaffold.CustomBuild(); ok {
		if r.as, r.ordered, r.skaffold = order.Image, true, &order; order.Platforms != "" && len(r.Platforms) == 0 {
			return (*platformsFlag)(&r.Platforms).Set(order.Platforms)
		}
	} else if r.as = os.Getenv("EXPECTED_REF"); r.as != "" {
		r.ordered = true
	}
	return nil
}

// meantBy picks the target that an ordered name stands for. Both tools may put a
// registry before the name, and may turn the name's own slashes into underscores.
func meantBy(ordered string, targets []build.Target) []build.Target {
	flat := strings.NewReplacer("/", "_", ".", "_", ":", "_")
	asked, best := "_"+flat.Replace(project.Repository(ordered)), targets
	longest := 0
	for i, target := range targets {
		if own := "_" + flat.Replace(project.Repository(target.Name)); strings.HasSuffix(asked, own) && len(own) > longest {
			best, longest = targets[i:i+1], len(own)
		}
	}
	return best
}

// handToSkaffold leaves the image where skaffold will look: in its registry, or in the engine.
func (r *round) handToSkaffold(ctx context.Context, result build.Result, built *image.Image) error {
	switch {
	case r.request.skaffold == nil:
		return nil
	case r.request.skaffold.Push:
		return loaders.Push(ctx, built, r.request.Registry)
	case strings.HasPrefix(result.Source.From, cache.Prefix):
		return loaders.ToEngine(ctx, built)
	}
	return nil
}

func writeFileOutput(path string, built []builtImage) error {
	builds := []skaffold.Build{}
	for _, each := range built {
		builds = append(builds, skaffold.Build{ImageName: project.Repository(each.projectName), Tag: each.Ref.Short()})
	}
	data, err := skaffold.EncodeBuilds(builds)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, data, 0o644); err != nil {
		return fmt.Errorf("write the file of builds: %w; check --file-output", err)
	}
	return nil
}
