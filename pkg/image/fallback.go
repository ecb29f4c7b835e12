package image

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/pkg/event"
)

// IsCached reports whether a registry:// image came from the cache or the engine, unconfirmed by its registry.
func (s *Set) IsCached(image *Image) bool {
	return slices.ContainsFunc(s.remotes, func(remote *remoteImage) bool {
		return remote.isSourceOf(image) && (remote.source == nil || remote.source.IsCached())
	})
}

func (r *remoteImage) isSourceOf(image *Image) bool { return r.variants[0] == image.Variants[0] }

// inOutage returns a local copy to use instead of an image that an outage made unreadable.
// It fails if there is no copy, or if falling back is not allowed.
func (s *Set) inOutage(ctx context.Context, name Name, mayFallBack bool, why error) (*remoteImage, error) {
	if !mayFallBack {
		if s.copyInCache(ctx, name, why) != nil {
			why = fmt.Errorf("%w; or use --offline to take the copy that was fetched earlier", why)
		}
		return nil, why
	}
	substitute := s.copyOf(ctx, name, why)
	if substitute == nil {
		return nil, why
	}
	warnOfCopy(ctx, substitute, why)
	return substitute, nil
}

// FallBack is called after a load has failed. If an outage made the layers of a ThirdParty image unreadable, it
// replaces that image with a copy on this machine. It reports whether it replaced any.
// Nothing may read the images meanwhile.
func (s *Set) FallBack(ctx context.Context) (hasReplaced bool) {
	for position, remote := range s.remotes {
		at := slices.IndexFunc(s.Images, remote.isSourceOf)
		isAlsoNamed := slices.ContainsFunc(s.remotes, func(other *remoteImage) bool {
			return other.name == remote.name && !other.mayFallBack
		})
		if at < 0 || isAlsoNamed || remote.source == nil || remote.source.Outage() == nil {
			continue
		}
		why := remote.source.Outage()
		substitute := s.copyOf(ctx, remote.name, why)
		if substitute == nil || !s.isWhole(ctx, substitute) {
			continue
		}
		warnOfCopy(ctx, substitute, why)
		s.markWasm([]found{{variants: substitute.variants}})
		substitute.mayFallBack = true
		s.remotes[position] = substitute
		s.Images[at] = &Image{Name: remote.name, Typed: s.Images[at].Typed, Variants: substitute.variants}
		hasReplaced = true
	}
	return hasReplaced
}

func warnOfCopy(ctx context.Context, substitute *remoteImage, why error) {
	place := "the cache"
	if substitute.source == nil {
		place = "the engine"
	}
	event.WarnOncef(ctx, "%s is taken from %s, and may be outdated: %s", substitute.name.Short(), place, why)
}

// copyOf returns the best copy on this machine, or nil.
// It prefers the cache, whose image is known to come from the registry.
// A cached image that lacks layers is the last resort, since the nodes may have those layers.
func (s *Set) copyOf(ctx context.Context, name Name, why error) *remoteImage {
	cached := s.copyInCache(ctx, name, why)
	if cached != nil && s.isWhole(ctx, cached) {
		return cached
	}
	return cmp.Or(s.copyInEngine(ctx, name), cached)
}

// hasCopy reports whether this machine has a copy.
// It is quicker than copyOf, and may be called while the image is being opened.
func (s *Set) hasCopy(ctx context.Context, name Name) bool {
	if name.Tag() == "" {
		return false
	}
	if s.pulled.Earlier(pulledName(name), nil) != nil {
		return true
	}
	local, err := s.engine()
	if err == nil {
		_, err = local.Image(ctx, string(name))
	}
	return err == nil
}

func (s *Set) copyInCache(ctx context.Context, name Name, why error) *remoteImage {
	source := s.pulled.Earlier(pulledName(name), why)
	if source == nil {
		return nil
	}
	cached, err := s.readVariants(ctx, name, source)
	if err != nil || !s.suitsTheNodes(cached) {
		return nil
	}
	return cached
}

// copyInEngine returns nil for a name with a digest, since the engine may have lost the manifest that the digest names.
func (s *Set) copyInEngine(ctx context.Context, name Name) *remoteImage {
	if name.Tag() == "" {
		return nil
	}
	images, err := s.fromEngine(ctx, string(name))
	if err != nil {
		return nil
	}
	inEngine := &remoteImage{name: name, variants: images[0].variants}
	if !s.suitsTheNodes(inEngine) {
		return nil
	}
	return inEngine
}

func (s *Set) suitsTheNodes(remote *remoteImage) bool {
	return len(s.platforms()) == 0 || len(remote.image().variantsFor(s.platforms())) > 0
}

func (s *Set) isWhole(ctx context.Context, remote *remoteImage) bool {
	if remote.source == nil {
		return true
	}
	layers, _, err := remote.layersFor(ctx, s.platforms())
	return err == nil && remote.source.Holds(layers)
}

func (s *Set) platforms() []ocispec.Platform {
	if s.options.Platforms == nil {
		return nil
	}
	return s.options.Platforms()
}
