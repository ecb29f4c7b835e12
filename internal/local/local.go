// Package local finds what this machine has under an image's name: in the engine,
// or among the project's builds that need none.
package local

import (
	"context"
	"slices"
	"strings"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/engine"
	"github.com/devload/devload/internal/record"
	"github.com/devload/devload/pkg/image"
)

// Images is an index of names. It is for one goroutine.
type Images struct {
	// NoEngine is why the engine's images are left out, if they are.
	NoEngine error

	sources map[image.Name]image.Source
	opened  map[image.Name]*image.Image
	sets    []*image.Set
}

// List reads the names, and nothing of the images yet.
func List(ctx context.Context, builds []record.Build) *Images {
	l := &Images{sources: map[image.Name]image.Source{}, opened: map[image.Name]*image.Image{}}
	var tags []string
	docker, err := engine.ConnectLocal(ctx)
	if err == nil {
		defer docker.Close()
		tags, err = docker.Tags(ctx)
	}
	l.NoEngine = err
	for _, tag := range tags {
		if name, err := image.ParseName(tag); err == nil {
			l.sources[name] = image.Source{From: image.EnginePrefix + tag}
		}
		// podman stores app as localhost/app, and finds it under both.
		short, isPodmans := strings.CutPrefix(tag, "localhost/")
		if name, err := image.ParseName(short); isPodmans && err == nil && l.sources[name].From == "" {
			l.sources[name] = image.Source{From: image.EnginePrefix + short}
		}
	}
	for _, build := range builds {
		if name, err := image.ParseName(build.Name); err == nil && strings.HasPrefix(build.Source, cache.Prefix) {
			l.sources[name] = image.Source{From: build.Source, As: build.Name}
		}
	}
	return l
}

// Names yields every name, in no order.
func (l *Images) Names(yield func(image.Name) bool) {
	for name := range l.sources {
		if !yield(name) {
			return
		}
	}
}

// Find returns nil if there is no such image, or it cannot be read.
func (l *Images) Find(ctx context.Context, name image.Name) *image.Image {
	source, known := l.sources[name]
	if _, tried := l.opened[name]; known && !tried {
		l.opened[name] = nil
		if set, err := image.Open(ctx, image.Options{}, source); err == nil {
			l.sets, l.opened[name] = append(l.sets, set), set.Images[0]
		}
	}
	return l.opened[name]
}

// LoadArguments are what `devload load` takes to load the image of that name.
func (l *Images) LoadArguments(name image.Name) []string {
	if source := l.sources[name]; source.As != "" {
		return []string{source.From, "--as", source.As}
	}
	return []string{name.Short()}
}

// Matches reports whether a build on a node, known by its ID and its content references, is this machine's image of that name.
func (l *Images) Matches(ctx context.Context, name image.Name, id string, refs ...image.Name) bool {
	here := l.Find(ctx, name)
	if here == nil {
		return false
	}
	for _, variant := range here.Variants {
		if variant.ID.String() == id || variant.EngineID.String() == id {
			return true
		}
	}
	return slices.Contains(refs, here.Ref())
}

// Close frees the images.
func (l *Images) Close() {
	for _, set := range l.sets {
		set.Close()
	}
}
