package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
)

// Store is the way an engine keeps its images.
type Store int

const (
	// ClassicStore keeps unpacked layers only. An image's ID is its config digest.
	ClassicStore Store = iota
	// ContainerdStore keeps blobs. An image's ID is its manifest or index digest.
	ContainerdStore
)

// Image is what the engine knows of an image without reading its layers.
type Image struct {
	ID       digest.Digest
	Store    Store
	Tags     []string
	Digests  []string // The references by which it was pulled or pushed.
	Platform ocispec.Platform
	DiffIDs  []digest.Digest
	Size     int64
	Tagged   time.Time
	Created  time.Time // As its config claims. It is zero if that gives no time.

	// These come from its config, and concern the images that are built on it.
	WorkingDir   string
	Env, OnBuild []string
}

// HasName reports whether a tag or a digest reference leads to the image.
func (i Image) HasName() bool { return len(i.Tags)+len(i.Digests) > 0 }

// Image looks up a name, an ID or a digest reference.
func (e *Engine) Image(ctx context.Context, reference string) (Image, error) {
	ctx, done := e.supervised(ctx)
	defer done()
	inspected, err := e.api.ImageInspect(ctx, reference)
	if errdefs.IsNotFound(err) {
		return Image{}, problem.ImageNotFound.Errorf(
			"the Docker engine at %s has no image %q; build or pull it first, or check the name with `docker image ls`",
			e.host, reference)
	}
	if err != nil {
		return Image{}, e.failure(fmt.Sprintf("look up image %q", reference), err)
	}
	store, err := e.storeOf(ctx, inspected.InspectResponse)
	if err != nil {
		return Image{}, err
	}
	found := Image{
		ID:       digest.Digest(inspected.ID),
		Store:    store,
		Tags:     inspected.RepoTags,
		Digests:  inspected.RepoDigests,
		Size:     inspected.Size,
		Tagged:   inspected.Metadata.LastTagTime,
		Platform: ocispec.Platform{OS: inspected.Os, Architecture: inspected.Architecture, Variant: inspected.Variant},
	}
	if config := inspected.Config; config != nil {
		found.WorkingDir, found.Env, found.OnBuild = config.WorkingDir, config.Env, config.OnBuild
	}
	found.Created, _ = time.Parse(time.RFC3339Nano, inspected.Created) // A config need not give a time.
	if err := found.ID.Validate(); err != nil {
		return Image{}, fmt.Errorf("look up image %q: the engine gave the ID %q: %w", reference, inspected.ID, err)
	}
	for _, layer := range inspected.RootFS.Layers {
		found.DiffIDs = append(found.DiffIDs, digest.Digest(layer))
	}
	return found, nil
}

// storeOf asks the engine only if the image's own description does not show the store, since that request is slow.
func (e *Engine) storeOf(ctx context.Context, inspected image.InspectResponse) (Store, error) {
	if inspected.Descriptor != nil {
		return ContainerdStore, nil
	}
	if inspected.GraphDriver != nil && inspected.GraphDriver.Name == "overlay2" {
		return ClassicStore, nil
	}
	answer, err := e.api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return 0, e.failure("ask for the engine's image store", err)
	}
	if slices.Contains(answer.Info.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"}) {
		return ContainerdStore, nil
	}
	return ClassicStore, nil
}

// Save writes the whole image as `docker save` does.
func (e *Engine) Save(ctx context.Context, id digest.Digest, to io.Writer) error {
	ctx, done := e.supervised(ctx)
	defer done()
	stream, err := e.api.ImageSave(ctx, []string{id.String()})
	if err != nil {
		return e.failure("export the image from the engine", err)
	}
	defer stream.Close()
	if _, err := io.Copy(to, stream); err != nil {
		return e.failure("export the image from the engine", err)
	}
	return nil
}

// PushAs tags an image with the name, pushes it, and removes that tag again. The image must have another tag,
// since the engine deletes an image with its last one.
func (e *Engine) PushAs(ctx context.Context, id digest.Digest, name string) error {
	ctx, done := e.supervised(ctx)
	defer done()
	// The tag is removed even if ctx has ended, since the engine may have made it just before.
	defer func() {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), pingTimeout)
		defer cancel()
		_, _ = e.api.ImageRemove(cleanup, name, client.ImageRemoveOptions{})
	}()
	if _, err := e.api.ImageTag(ctx, client.ImageTagOptions{Source: id.String(), Target: name}); err != nil {
		return e.failure("tag the image for a push", err)
	}
	const noCredentials = "e30=" // "{}": old engines refuse a push without the header.
	progress, err := e.api.ImagePush(ctx, name, client.ImagePushOptions{RegistryAuth: noCredentials})
	if err != nil {
		return e.failure("push", err)
	}
	defer progress.Close()
	// The engine retries a refused connection for half a minute, so its first retry is taken for the failure.
	for message, err := range progress.JSONMessages(ctx) {
		switch {
		case err != nil:
			return e.failure("push", err)
		case message.Error != nil:
			return fmt.Errorf("push: %w", message.Error)
		case strings.HasPrefix(message.Status, "Retrying in"):
			return errors.New("push: the engine cannot upload to this address")
		}
	}
	return nil
}
