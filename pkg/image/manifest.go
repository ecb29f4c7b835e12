package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	maxIndexDepth = 8
	maxManifests  = 1000
	maxLayers     = 1000

	// attestationMark is on BuildKit's entries for provenance and SBOMs.
	attestationMark = "vnd.docker.reference.type"
)

// manifestOrIndex has the fields of both, since some sources do not say which of the two a digest names.
type manifestOrIndex struct {
	MediaType string               `json:"mediaType"`
	Manifests []ocispec.Descriptor `json:"manifests"`
	Config    *ocispec.Descriptor  `json:"config"`
	Layers    []ocispec.Descriptor `json:"layers"`
}

// imageConfig is the part of a config that a load needs.
type imageConfig struct {
	ocispec.Platform
	RootFS ocispec.RootFS `json:"rootfs"`
}

// walk collects the runnable variants under one descriptor.
type walk struct {
	store, manifests blobStore
	choose           func([]ocispec.Descriptor) []ocispec.Descriptor // Picks the entries of an index to visit.
	quota            *quota
	visited          map[digest.Digest]bool
	variants         []*Variant
	absent           error // The error for the last listed blob that was missing.
}

func newWalk(store blobStore) *walk {
	return &walk{
		store:     store,
		manifests: store,
		choose:    slices.Clone[[]ocispec.Descriptor],
		quota:     &quota{},
		visited:   map[digest.Digest]bool{},
	}
}

// runnable is like collect, but fails if it finds no variant.
func (w *walk) runnable(ctx context.Context, root ocispec.Descriptor) ([]*Variant, error) {
	variants, err := w.collect(ctx, root)
	if err == nil && len(variants) == 0 {
		err = errNotRunnable
	}
	return variants, err
}

// collect skips attestations, and platforms that an index lists but the store lacks.
func (w *walk) collect(ctx context.Context, root ocispec.Descriptor) ([]*Variant, error) {
	if err := w.visit(ctx, root, 0); err != nil {
		return nil, err
	}
	if len(w.variants) == 0 && w.absent != nil {
		return nil, fmt.Errorf("it is incomplete: %w", w.absent)
	}
	return w.variants, nil
}

func (w *walk) visit(ctx context.Context, entry ocispec.Descriptor, depth int) error {
	switch {
	case w.visited[entry.Digest], isAttestation(entry):
		return nil
	case depth > maxIndexDepth:
		return fmt.Errorf("its indexes are nested more than %d deep", maxIndexDepth)
	case len(w.visited) == maxManifests:
		return fmt.Errorf("it lists more than %d manifests", maxManifests)
	}
	w.visited[entry.Digest] = true
	if err := w.quota.spend(entry.Size); err != nil {
		return err
	}
	document, raw, err := readDocument[manifestOrIndex](ctx, w.manifests, entry)
	if err == nil && document.Config != nil {
		err = w.addVariant(ctx, document, raw)
	}
	if errors.Is(err, fs.ErrNotExist) {
		w.absent = err
		return nil
	}
	if err != nil || len(document.Manifests) == 0 {
		return err
	}
	for _, child := range w.choose(document.Manifests) {
		if err := w.visit(ctx, child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func isAttestation(entry ocispec.Descriptor) bool {
	return entry.Annotations[attestationMark] != "" || entry.Platform != nil && entry.Platform.OS == "unknown"
}

func (w *walk) addVariant(ctx context.Context, manifest manifestOrIndex, raw []byte) error {
	for _, layer := range manifest.Layers {
		if err := checkDescriptor(layer); err != nil {
			return err
		}
	}
	if err := w.quota.spend(manifest.Config.Size); err != nil {
		return err
	}
	variant, err := wasmArtifactVariant(ctx, w.store, manifest, raw)
	if err == nil && variant == nil {
		variant, err = w.containerVariant(ctx, manifest, raw)
	}
	if err != nil || variant == nil {
		return err
	}
	isKnown := slices.ContainsFunc(w.variants, func(other *Variant) bool { return other.ID == variant.ID })
	if !isKnown {
		w.variants = append(w.variants, variant)
	}
	return nil
}

// containerVariant returns nil for a signature, a chart or another artifact.
func (w *walk) containerVariant(ctx context.Context, manifest manifestOrIndex, raw []byte) (*Variant, error) {
	if !images.IsConfigType(manifest.Config.MediaType) {
		return nil, nil
	}
	config, rawConfig, err := readDocument[imageConfig](ctx, w.store, *manifest.Config)
	if err != nil || config.OS == "unknown" {
		return nil, err
	}
	variant, err := newVariant(config, rawConfig, len(manifest.Layers))
	if err != nil {
		return nil, err
	}
	content := contentOf(raw, rawConfig, manifest.Layers, w.store)
	if manifest.MediaType == images.MediaTypeDockerSchema2Manifest {
		content.MediaType = images.MediaTypeDockerSchema2Manifest
	}
	variant.fetch = content.checked
	return variant, nil
}

func newVariant(config imageConfig, rawConfig []byte, layers int) (*Variant, error) {
	id := digest.FromBytes(rawConfig)
	switch {
	case layers > maxLayers:
		return nil, fmt.Errorf("image %s has more than %d layers", id, maxLayers)
	case layers != len(config.RootFS.DiffIDs):
		return nil, fmt.Errorf(
			"image %s has %d layers, but its config lists %d", id, layers, len(config.RootFS.DiffIDs))
	}
	for _, diffID := range config.RootFS.DiffIDs {
		if err := diffID.Validate(); err != nil {
			return nil, fmt.Errorf("image %s lists the invalid layer digest %q", id, diffID)
		}
	}
	return &Variant{ID: id, Platform: config.Platform, DiffIDs: config.RootFS.DiffIDs}, nil
}
