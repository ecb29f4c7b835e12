package image

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/pkg/event"
)

// IsCached reports whether one of the set's images stands in for a registry's, without that registry's word.
// It then came from the cache or from the engine.
func (s *Set) IsCached(image *Image) bool {
	return slices.ContainsFunc(s.remotes, func(remote *remoteImage) bool {
		return remote.isSourceOf(image) && (remote.source == nil || remote.source.IsCached())
	})
}

func (r *remoteImage) isSourceOf(image *Image) bool { return r.variants[0] == image.Variants[0] }

// inOutage returns the copy that may take the place of an image which could not be opened, or else the failure.
func (s *Set) inOutage(ctx context.Context, name Name, mayFallBack bool, why error) (*remoteImage, error) {
	if !mayFallBack {
		if s.cachesCopy(ctx, name, why) != nil {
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

// FallBack is for a load that has failed. It replaces each ThirdParty image whose layers an outage has cut off with
// a copy on this machine, and reports whether it found any. Nothing may read the images meanwhile.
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

// copyOf returns the best copy on this machine, or nil. The cache's comes first, since it is known to be from the
// registry. One that lacks layers is the last resort, for nodes that have those.
func (s *Set) copyOf(ctx context.Context, name Name, why error) *remoteImage {
	cached := s.cachesCopy(ctx, name, why)
	if cached != nil && s.isWhole(ctx, cached) {
		return cached
	}
	return cmp.Or(s.enginesCopy(ctx, name), cached)
}

// hasCopy is quicker than copyOf, and may also be called while the image is being opened.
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

func (s *Set) cachesCopy(ctx context.Context, name Name, why error) *remoteImage {
	source := s.pulled.Earlier(pulledName(name), why)
	if source == nil {
		return nil
	}
	cached, err := s.describe(ctx, name, source)
	if err != nil || !s.suitsTheNodes(cached) {
		return nil
	}
	return cached
}

// enginesCopy is nil for a name with a digest, since the engine may have lost the manifest that the digest names.
func (s *Set) enginesCopy(ctx context.Context, name Name) *remoteImage {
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
	return len(s.platforms()) == 0 || len(remote.image().forEach(s.platforms())) > 0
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
