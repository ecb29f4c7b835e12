package patchbuild

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/pkg/build/dockerfile"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// registryTimeout is how long a build waits to learn what a tag stands for.
const registryTimeout = 5 * time.Second

// askRegistry uses the engine's mirrors, so that a mirror which lags behind gives the answer that BuildKit got.
func (j *Job) askRegistry(ctx context.Context, name image.Name) (digest.Digest, error) {
	ctx, cancel := context.WithTimeout(event.Drop(ctx, event.Waiting), registryTimeout)
	defer cancel()
	found, err := image.DigestInRegistry(ctx, j.Sources, name)
	if err == nil && found == "" {
		err = errors.New("it gives no digest")
	}
	return found, err
}

// checkPulledImages refuses a base whose tag stands for another image by now, or may do so.
func (j *Job) checkPulledImages(ctx context.Context, before map[image.Name]digest.Digest) error {
	if j.Sources.Offline {
		return nil
	}
	for _, name := range j.pulled {
		now, err := j.askRegistry(ctx, name)
		switch {
		case err != nil:
			return fmt.Errorf("the registry does not say whether %s has changed, "+
				"and only --offline patches without knowing: %w", name.Short(), err)
		case before[name] == "":
			return fmt.Errorf("its last whole build did not note which image %s was", name.Short())
		case now != before[name]:
			return fmt.Errorf("the image %s has changed in its registry", name.Short())
		}
	}
	return nil
}

// askForNamedContexts finds the digests that BuildKit's output leaves out. It runs before the build,
// so that a tag which moves meanwhile counts as changed.
func (j *Job) askForNamedContexts(ctx context.Context) map[image.Name]digest.Digest {
	digests := map[image.Name]digest.Digest{}
	for _, place := range j.build.Contexts {
		typed, isImage := dockerfile.ImageIn(place)
		name, _ := image.ParseName(typed)
		if !isImage || !slices.Contains(j.pulled, name) || j.Sources.Offline {
			continue
		}
		if found, err := j.askRegistry(ctx, name); err == nil {
			digests[name] = found
		}
	}
	return digests
}
