package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/devload/devload/internal/app/project"
	"github.com/devload/devload/internal/app/record"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/cache"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/image"
)

func (a *app) record() (record.Record, error) {
	home, err := project.Home(a.file)
	if err != nil {
		return record.Record{}, err
	}
	return record.Of(home), nil
}

// recordedBuilds is for the commands that can do without any.
func (a *app) recordedBuilds() (builds []record.Build) {
	if remembered, err := a.record(); err == nil {
		builds, _ = remembered.Builds()
	}
	return builds
}

// sourceOf lets a name that the engine lacks stand for the project's build that needs no engine.
func (a *app) sourceOf(ctx context.Context, builds []record.Build, typed, as string) image.Source {
	plain := image.Source{From: typed, As: as}
	name, err := image.ParseName(typed)
	at := slices.IndexFunc(builds, func(build record.Build) bool { return isCachedAs(build, name) })
	if err != nil || at < 0 {
		return plain
	}
	if docker, err := engine.ConnectLocal(ctx); err == nil {
		defer docker.Close()
		if _, err := docker.Image(ctx, onlyAsName(typed)); err == nil {
			a.warn("the engine's %s is loaded; what `devload build` last made under that name is not in the engine, and plain `devload load` loads that", typed)
			return plain
		}
	}
	return image.Source{From: builds[at].Source, As: cmp.Or(as, builds[at].Name)}
}

func isCachedAs(build record.Build, name image.Name) bool {
	own, _ := image.ParseName(build.Name)
	return own == name && strings.HasPrefix(build.Source, cache.Prefix)
}

// lastBuilds returns the function that opens what build last made in this project.
func (a *app) lastBuilds(as string) (opener, error) {
	remembered, err := a.record()
	if err != nil {
		return nil, err
	}
	builds, err := remembered.Builds()
	if err != nil {
		return nil, err
	}
	var sources []image.Source
	for _, each := range builds {
		sources = append(sources, image.Source{From: each.Source, As: each.Name})
	}
	if as != "" {
		if len(sources) > 1 {
			return nil, problem.Usage.Errorf("--as names one image, and this project has built %d; name the one to load", len(sources))
		}
		sources[0].As = as
	}
	return func(ctx context.Context, options image.Options) (*image.Set, error) {
		images, err := a.opener(sources)(ctx, options)
		if problem.CodeOf(err) == problem.ImageNotFound {
			return nil, problem.ImageNotFound.Errorf("the last build is gone, or is in another engine; run `devload build` again")
		}
		if err == nil {
			a.warnOfMovedTags(ctx, builds)
		}
		return images, err
	}, nil
}

// warnOfMovedTags speaks up when something else has built the name since.
func (a *app) warnOfMovedTags(ctx context.Context, builds []record.Build) {
	var docker engine.Local
	for _, each := range builds {
		if !strings.HasPrefix(each.Source, "sha256:") {
			continue
		}
		if docker == nil {
			var err error
			docker, err = engine.ConnectLocal(ctx)
			if err != nil {
				return
			}
			defer docker.Close()
		}
		if current, err := docker.Image(ctx, each.Name); err == nil && current.ID.String() != each.Source {
			a.warn("the engine's %s is not what `devload build` last made; that build is loaded, and `devload load %[1]s` loads the engine's", each.Name)
		}
	}
}
