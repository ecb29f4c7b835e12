// Package local finds what this machine has under an image's name: in the engine,
// or among the project's builds that need none.
package local

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// Images is an index of names. It is for one goroutine.
type Images struct {
	// NoEngine is why the engine's images are left out, if they are.
	NoEngine error

	resolver *Resolver
	sources  map[image.Name]image.Source
	opened   map[image.Name]lookup
	sets     []*image.Set
}

// lookup is the outcome of a search for one name. Its image is nil if the search failed.
type lookup struct {
	image  *image.Image
	source image.Source
	err    error // Why the last candidate did not open.
}

// List reads the names, and nothing of the images yet. The resolver says which image each stands for.
// It warns of each name that could have meant two images.
func List(ctx context.Context, resolver *Resolver) *Images {
	l := &Images{resolver: resolver, sources: map[image.Name]image.Source{}, opened: map[image.Name]lookup{}}
	var tags []string
	docker, err := resolver.connect(ctx)
	if err == nil {
		tags, err = docker.Tags(ctx)
	}
	l.NoEngine = err
	for _, tag := range tags {
		l.add(ctx, tag)
	}
	for _, tag := range tags {
		// podman stores app as localhost/app, and finds it under both.
		if short, isPodmans := strings.CutPrefix(tag, "localhost/"); isPodmans {
			l.add(ctx, short)
		}
	}
	for _, build := range resolver.builds {
		if build.ImageSource().Kind() == image.CacheSource {
			l.add(ctx, build.Name)
		}
	}
	return l
}

func (l *Images) add(ctx context.Context, typed string) {
	name, err := image.ParseName(typed)
	_, listed := l.sources[name]
	if err != nil || listed {
		return
	}
	choice := l.resolver.Resolve(ctx, typed)
	l.sources[name] = choice.Source
	if name.IsRef() {
		// The engine has this very image under this name, even if the cache has lost it.
		l.sources[name] = image.InEngine(typed)
	}
	if explanation := choice.Explain("compared with the nodes'"); explanation != "" {
		event.WarnOncef(ctx, "%s", explanation)
	}
}

// Names yields every tagged name, in no order.
func (l *Images) Names(yield func(image.Name) bool) {
	for name := range l.sources {
		if !yield(name) {
			return
		}
	}
}

// Find returns nil if there is no such image, or it cannot be read.
// The name may also be a content reference, or have a digest. Only the image's IDs and platforms may be read.
func (l *Images) Find(ctx context.Context, name image.Name) *image.Image {
	found, tried := l.opened[name]
	if tried {
		return found.image
	}
	for _, source := range l.candidates(ctx, name) {
		quiet := event.Drop(ctx, event.Warning) // The warnings are about loading the image.
		set, err := image.Open(quiet, image.Options{IDsOnly: true, Clients: l.resolver.clients}, source)
		if err == nil {
			l.sets = append(l.sets, set)
			found = lookup{image: set.Images[0], source: source}
			break
		}
		found.err = err
	}
	l.opened[name] = found
	return found.image
}

// Failure says why an image that is among the Names cannot be read. It is nil for any other name.
func (l *Images) Failure(ctx context.Context, name image.Name) error {
	_, listed := l.sources[name]
	if !listed || l.Find(ctx, name) != nil {
		return nil
	}
	return l.opened[name].err
}

// candidates lists the sources that hold the image of that name, if they open.
func (l *Images) candidates(ctx context.Context, name image.Name) []image.Source {
	source, listed := l.sources[name]
	if listed {
		return []image.Source{source}
	}
	_, digest, hasDigest := strings.Cut(string(name), "@")
	if !hasDigest && !name.IsRef() {
		return nil
	}
	// Such a name stands for the content, so the image may be here under any tag of its repository.
	for _, tagged := range slices.Sorted(l.Names) {
		if tagged.Repository() != name.Repository() || l.Find(ctx, tagged) == nil {
			continue
		}
		if name.IsRefOf(l.Find(ctx, tagged).ID()) || hasDigest && l.Matches(ctx, tagged, digest) {
			return []image.Source{{From: l.sources[tagged].From, As: name.Short()}}
		}
	}
	if choice := l.resolver.Resolve(ctx, string(name)); choice.Recorded {
		return []image.Source{{From: choice.Source.From, As: name.Short()}} // Its tag has moved on since the build.
	}
	if !hasDigest || l.NoEngine != nil {
		return nil
	}
	// The engine also knows the digests that an image was pulled or pushed with, and the IDs of untagged images.
	byID := image.InEngine(digest)
	byID.As = name.Short()
	return []image.Source{image.InEngine(name.Short()), byID}
}

// Source is what `devload load` takes to read the image that Find has found under that name.
// Unless it is the name itself, the load needs --as.
func (l *Images) Source(name image.Name) string {
	source := cmp.Or(l.sources[name], l.opened[name].source)
	if source.As == "" {
		return name.Short()
	}
	return source.From
}

// Matches reports whether a build on a node, known by its ID and its content references,
// is this machine's image of that name.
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
	return slices.ContainsFunc(refs, func(ref image.Name) bool {
		return ref.Repository() == here.Name.Repository() && ref.IsRefOf(here.ID())
	})
}

// Close frees the images.
func (l *Images) Close() {
	for _, set := range l.sets {
		set.Close()
	}
}
