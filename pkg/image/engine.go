package image

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/engine"
)

// EnginePrefix may start a source, to insist that it is a name in the engine and not a path.
const EnginePrefix = "engine://"

func (s *Set) fromEngine(ctx context.Context, reference string) ([]found, error) {
	if _, err := ParseName(reference); err != nil && digest.SHA256.Validate(reference) != nil {
		return nil, err
	}
	local, err := s.engine()
	if err != nil {
		return nil, err
	}
	var stored engine.Image
	var variants []*Variant
	switch local := local.(type) {
	case *engine.Engine:
		stored, variants, err = s.fromDocker(ctx, local, reference)
	case *engine.Nerdctl:
		stored, variants, err = s.fromNerdctl(ctx, local, reference)
	}
	if err != nil {
		return nil, err
	}
	for _, variant := range variants {
		variant.EngineID = stored.ID
	}

	names := []string{reference}
	// A name such as db could also be the start of an ID.
	if strings.HasPrefix(stored.ID.Encoded(), strings.TrimPrefix(reference, "sha256:")) && !slices.Contains(stored.Tags, reference+":latest") {
		if names = stored.Tags; len(names) == 0 {
			names = []string{""}
		}
	}
	var images []found
	for _, name := range names {
		images = append(images, found{name, variants})
	}
	return images, nil
}

// connect returns the user's engine, which closes with the set.
func (s *Set) connect(ctx context.Context) (engine.Local, error) {
	local, err := engine.ConnectLocal(ctx)
	if err != nil {
		return nil, err
	}
	s.onClose(closer(local.Close))
	nerdctl, isNerdctl := local.(*engine.Nerdctl)
	if isNerdctl && nerdctl.Doubt() != "" && s.options.OnWarning != nil {
		s.options.OnWarning(nerdctl.Doubt())
	}
	return local, nil
}

func (s *Set) fromDocker(ctx context.Context, docker *engine.Engine, reference string) (engine.Image, []*Variant, error) {
	stored, err := docker.Image(ctx, reference)
	if err != nil {
		return stored, nil, err
	}
	if stored.Store == engine.ClassicStore {
		return stored, []*Variant{s.classicVariant(docker, stored)}, nil
	}
	variants, err := s.contentVariants(ctx, docker, stored.ID)
	if err != nil {
		return stored, nil, fmt.Errorf("read image %q from the engine: %w", reference, err)
	}
	return stored, variants, nil
}

// contentVariants reads single blobs from the containerd image store, or failing that, saves the image.
func (s *Set) contentVariants(ctx context.Context, docker *engine.Engine, id digest.Digest) ([]*Variant, error) {
	content, size, err := docker.Content(ctx, id)
	if err != nil {
		return s.savedVariants(ctx, docker, id)
	}
	variants, err := variantsOf(ctx, content, ocispec.Descriptor{Digest: id, Size: size})
	if err == nil && len(variants) == 0 {
		err = errNotRunnable
	}
	return variants, err
}

func (s *Set) savedVariants(ctx context.Context, docker *engine.Engine, id digest.Digest) ([]*Variant, error) {
	data, err := s.spooled(func(to io.Writer) error { return docker.Save(ctx, id, to) })
	if err != nil {
		return nil, err
	}
	images, err := fromTar(ctx, data)
	if err != nil {
		return nil, fmt.Errorf("read the engine's export: %w; check that the engine runs and has disk space", err)
	}
	return images[0].variants, nil
}
