package session

import (
	"context"
	"fmt"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Preload loads third parties' images in a session of its own, so that it can run beside dev's rounds.
// The options must name the context. It moves no workload, and emits only warnings, delays and one note.
func Preload(ctx context.Context, options Options, names []string) error {
	options.Rollout, options.Prune = "", false
	quiet := event.Only(ctx, event.Warning, event.Waiting)
	s := New(options)
	defer s.Close()
	names = s.worthPreloading(quiet, names)
	if len(names) == 0 {
		return nil
	}
	if _, err := s.loadSources(quiet, thirdParties(names), Matching{}); err != nil {
		return fmt.Errorf("preload: %w", err)
	}
	event.Notef(ctx, "Preloaded %s", strings.Join(names, ", "))
	return nil
}

// preloadOfBuild returns what to preload, so that `build --load` of a whole project equals `build` and then `load`.
func (s *Session) preloadOfBuild(ctx context.Context, request BuildRequest) []string {
	isWholeProject := len(request.Names) == 0 && request.As == "" && request.Skaffold == nil
	if !request.Load || !isWholeProject || s.options.Load.DryRun {
		return nil
	}
	return s.worthPreloading(ctx, request.Project.Preload)
}

// preloadInto loads over the connections that the builds have used, and so into their cluster.
// It adds the images to the builds' report.
func (s *Session) preloadInto(ctx context.Context, report *loaders.Report, names []string) error {
	if len(names) == 0 {
		return nil
	}
	for _, built := range report.Images {
		if slices.Contains(namesOf(names), built.Name) {
			return problem.Config.Errorf(
				"%s is both built and under `preload:`; leave it out there", built.Name.Short())
		}
	}
	options := s.imageOptions()
	options.Platforms = func() []ocispec.Platform { return s.platformsToFetch(s.cluster) }
	images, err := s.open(ctx, options, thirdParties(names)...)
	if err != nil {
		return fmt.Errorf("preload: %w", err)
	}
	defer images.Close()
	preloaded, err := s.loadOpened(ctx, images)
	report.Images = append(report.Images, preloaded.Images...)
	if err != nil {
		return fmt.Errorf("preload: %w", err)
	}
	event.Notef(ctx, "Preloaded %s", strings.Join(names, ", "))
	return nil
}

// preloadOfProject returns nothing for a load that renames, which is about one image.
func (s *Session) preloadOfProject(ctx context.Context, as string) ([]string, error) {
	if as != "" {
		return nil, nil
	}
	names, err := project.Preload(ctx, s.options.File)
	return s.worthPreloading(ctx, names), err
}

func (s *Session) worthPreloading(ctx context.Context, names []string) []string {
	if len(names) > 0 && s.options.Load.Via == detect.ViaRegistry {
		event.WarnOncef(ctx, "nothing is preloaded, since the registry route would change the images' names")
		return nil
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		isRefused := strings.Contains(name, "@") && !s.nodesTakeDigests(ctx)
		if isRefused {
			event.WarnOncef(ctx, "%s is not preloaded, since only containerd takes a name with a digest", name)
		}
		return isRefused
	})
}

// warnOfUnbuilt warns that only the preloads are loaded, if the project has images of its own.
func (s *Session) warnOfUnbuilt(ctx context.Context) {
	read, err := project.Load(ctx, s.options.Project())
	if err != nil || len(read.Images) > 0 {
		event.Warnf(ctx,
			"only the images under `preload:` are loaded, since nothing has been built yet; run `devload build`")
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

func thirdParties(names []string) (sources []image.Source) {
	for _, name := range names {
		sources = append(sources, image.ThirdParty(name))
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
