package local

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// ResolveAll replaces each name that means one of the project's builds with that build.
func (r *Resolver) ResolveAll(ctx context.Context, sources []image.Source) []image.Source {
	resolved := slices.Clone(sources)
	for i, source := range sources {
		resolved[i] = source.Resolve()
		if resolved[i].Kind() != image.EngineSource {
			continue
		}
		choice := r.Resolve(ctx, source.From)
		choice.WarnIfAmbiguous(ctx)
		if choice.Recorded {
			resolved[i] = image.Source{From: choice.Source.From, As: cmp.Or(source.As, choice.Source.As)}
		}
	}
	return resolved
}

// WarnIfAmbiguous warns if the name that is loaded could have meant another image.
func (c Choice) WarnIfAmbiguous(ctx context.Context) {
	if explanation := c.Explain("loaded"); explanation != "" {
		event.WarnOncef(ctx, "%s", explanation)
	}
}

// IsSameName reports whether an engine's tag is that name. podman stores app as localhost/app.
func IsSameName(tag string, wanted image.Name) bool {
	whole, _ := image.ParseName(tag)
	short, _ := image.ParseName(strings.TrimPrefix(tag, "localhost/"))
	return whole == wanted || short == wanted
}
