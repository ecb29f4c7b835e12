package image

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/devload/devload/internal/driver/engine"
)

// fromNerdctl exports the image, unless only its IDs are wanted. Only an export reveals its layers, since
// `nerdctl image inspect` prints chain IDs in place of a config's diff IDs.
func (s *Set) fromNerdctl(
	ctx context.Context, nerdctl *engine.Nerdctl, reference string,
) (engine.Image, []*Variant, error) {
	stored, err := nerdctl.Find(ctx, reference)
	if err != nil {
		return engine.Image{}, nil, err
	}
	var variants []*Variant
	for _, each := range stored.Variants {
		// The ID of a wasm image depends on its packaging, which only its manifest shows.
		if s.options.IDsOnly && !isWasm(each.Platform) {
			variants = append(variants, &Variant{ID: each.Config, Platform: each.Platform, fetch: refuseToFetch})
			continue
		}
		save := func(to io.Writer) error { return nerdctl.Save(ctx, stored, each, to) }
		variant, err := s.exportedVariant(ctx, save, each)
		if err != nil {
			return engine.Image{}, nil, fmt.Errorf("export %s with %s: %w", reference, nerdctl.Name(), err)
		}
		variants = append(variants, variant)
	}
	return stored.Image, variants, nil
}

func refuseToFetch(context.Context, []int) (*Content, error) {
	return nil, errors.New("the image was opened with IDsOnly; open it again without")
}

// exportedVariant proves that the export is the image that was looked up.
func (s *Set) exportedVariant(
	ctx context.Context, save func(io.Writer) error, wanted engine.NerdctlVariant,
) (*Variant, error) {
	images, err := s.wholeExport(ctx, save)
	if err != nil {
		return nil, err
	}
	for _, each := range images {
		for _, variant := range each.variants {
			// A bare wasm binary has its own digest for an ID.
			if variant.ID == wanted.Config || variant.Wasm != nil && isWasm(wanted.Platform) {
				return variant, nil
			}
		}
	}
	return nil, fmt.Errorf("it wrote another image in place of %s; try again", wanted.Config)
}

// wholeExport tries again if the archive is cut short.
// Some releases of nerdctl can exit before they have written its end.
func (s *Set) wholeExport(ctx context.Context, save func(io.Writer) error) ([]found, error) {
	const attempts = 3
	var unreadable error
	for range attempts {
		data, err := s.spooled(save)
		if err != nil {
			return nil, err
		}
		images, err := fromTar(ctx, data)
		if err == nil {
			return images, nil
		}
		unreadable = err
	}
	return nil, fmt.Errorf("its archive is unusable: %w; check its disk space, or update it", unreadable)
}
