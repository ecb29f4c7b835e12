package session

import (
	"context"
	"slices"

	"github.com/devload/devload/internal/app/project"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// Preload loads third parties' images from their registries, through the cache. It moves no workload.
func (s *Session) Preload(ctx context.Context, names []string) (Result, error) {
	names = s.worthPreloading(names)
	if len(names) == 0 {
		return Result{NothingToLoad: true}, nil
	}
	return s.loadSources(ctx, inRegistries(names), Matching{preloaded: namesOf(names)})
}

// preloadOfProject returns nothing for a load that renames, which is about one image.
func (s *Session) preloadOfProject(as string) ([]string, error) {
	if as != "" {
		return nil, nil
	}
	names, warning, err := project.Preload(s.options.File)
	if warning != "" {
		s.warn("%s", warning)
	}
	return s.worthPreloading(names), err
}

func (s *Session) worthPreloading(names []string) []string {
	if len(names) > 0 && s.options.Load.Via == detect.ViaRegistry {
		s.observer.OnStandingWarning("nothing is preloaded, since the registry route would change the images' names")
		return nil
	}
	return names
}

// warnOfUnbuilt keeps a load of the preloads alone from passing for a load of the project's own images.
func (s *Session) warnOfUnbuilt(ctx context.Context) {
	read, err := project.Load(ctx, s.options.Project())
	if err != nil || len(read.Images) > 0 {
		s.warn("only the images under `preload:` are loaded, since nothing has been built yet; run `devload build`")
	}
}

func (s *Session) warnOfNoRollout() {
	if s.options.Rollout != "" {
		s.warn("nothing is rolled out, since that is not done for the images under `preload:`")
	}
}

// nodesTakeDigests is false where a runtime learns an image's digest only by pulling the image itself.
func (s *Session) nodesTakeDigests(ctx context.Context) bool {
	cluster, err := s.Cluster(ctx)
	if err != nil {
		return true // The load reports that.
	}
	refuses := func(node detect.Node) bool {
		isChosen := len(s.options.Load.Nodes) == 0 || slices.Contains(s.options.Load.Nodes, node.Name)
		return isChosen && node.Runtime != detect.Containerd
	}
	return s.options.Load.Via != detect.ViaRegistry && !slices.ContainsFunc(cluster.Nodes, refuses)
}

func inRegistries(names []string) (sources []image.Source) {
	for _, name := range names {
		sources = append(sources, image.InRegistry(name))
	}
	return sources
}

func namesOf(typed []string) (names []image.Name) {
	for _, each := range typed {
		name, _ := image.ParseName(each) // The project's reader has checked it.
		names = append(names, name)
	}
	return names
}
