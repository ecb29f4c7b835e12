package image

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/event"
)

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
		for _, variant := range variants {
			// Among several foreign platforms, it is not certain which one the engine would mount.
			if len(variants) == 1 || variant.Platform.Architecture == runtime.GOARCH {
				variant.Holder = stored.ID
			}
		}
	case *engine.Nerdctl:
		stored, variants, err = s.fromNerdctl(ctx, local, reference)
	}
	if err != nil {
		return nil, err
	}
	for _, variant := range variants {
		variant.EngineID = stored.ID
	}

	var images []found
	for _, name := range namesOf(stored, reference) {
		images = append(images, found{name, variants})
	}
	return images, nil
}

// namesOf returns the reference itself, or if that is an ID, the image's tags.
// An empty name means that the image has no tag.
func namesOf(stored engine.Image, reference string) []string {
	isStartOfID := strings.HasPrefix(stored.ID.Encoded(), strings.TrimPrefix(reference, "sha256:"))
	// A name such as db may also be the start of the ID.
	isName := slices.Contains(stored.Tags, reference+":latest")
	switch {
	case isName || !isStartOfID:
		return []string{reference}
	case len(stored.Tags) == 0:
		return []string{""}
	}
	return stored.Tags
}

// connect returns the engine that holds the user's images.
func connect(ctx context.Context, connections *clients.Clients) (engine.Local, error) {
	local, err := connections.ImageEngine(ctx)
	if err != nil {
		return nil, err
	}
	nerdctl, isNerdctl := local.(*engine.Nerdctl)
	if isNerdctl && nerdctl.FallbackWarning() != "" {
		event.WarnOncef(ctx, "%s", nerdctl.FallbackWarning())
	}
	return local, nil
}

func (s *Set) fromDocker(
	ctx context.Context, docker *engine.Engine, reference string,
) (engine.Image, []*Variant, error) {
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
	return newWalk(content).runnable(ctx, ocispec.Descriptor{Digest: id, Size: size})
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
