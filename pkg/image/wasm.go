package image

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/format/wasm"
)

// Wasm describes a variant that is WebAssembly.
type Wasm struct {
	Component bool // False for a core module, and if the packaging does not say.
	Spin      bool // A Spin application, which is only ever loaded as it is.

	// packed is the original variant, if the source was a container image or a Spin application.
	packed *Variant
	// module finds the binary, which for a container image means reading its layers.
	module func(context.Context) (module, error)

	mu       sync.Mutex
	packaged map[string]*Variant
}

// module is a wasm binary, as a blob.
type module struct {
	blob  ocispec.Descriptor
	kind  wasm.Kind
	store blobStore
}

// The media types of the wasm packagings.
const (
	krustletConfigType = "application/vnd.wasm.config.v1+json"
	krustletLayerType  = "application/vnd.wasm.content.layer.v1+wasm"
	cncfConfigType     = "application/vnd.wasm.config.v0+json"
	cncfLayerType      = "application/wasm"
	runwasiLayerType   = "application/vnd.bytecodealliance.wasm.component.layer.v0+wasm"
	spinLayerType      = "application/vnd.fermyon.spin.application.v1+config"
)

func isWasm(platform ocispec.Platform) bool { return strings.HasPrefix(platform.Architecture, "wasm") }

// Wasm returns the image's WebAssembly variant, or nil.
func (i *Image) Wasm() *Variant {
	if at := slices.IndexFunc(i.Variants, func(v *Variant) bool { return v.Wasm != nil }); at >= 0 {
		return i.Variants[at]
	}
	return nil
}

// moduleVariant describes a bare binary. It has to be packaged before it is sent.
func moduleVariant(binary module) *Variant {
	return &Variant{
		ID:       binary.blob.Digest,
		Platform: wasm.Platform(),
		Wasm: &Wasm{
			Component: binary.kind == wasm.Component,
			module:    func(context.Context) (module, error) { return binary, nil },
		},
	}
}

func moduleIn(data *io.SectionReader) (module, error) {
	kind, err := wasm.Check(data)
	if err != nil {
		return module{}, err
	}
	id, err := digest.FromReader(io.NewSectionReader(data, 0, data.Size()))
	return module{blob: ocispec.Descriptor{Digest: id, Size: data.Size()}, kind: kind, store: sections{id: data}}, err
}

func fromModuleFile(path string, data *io.SectionReader) ([]found, error) {
	binary, err := moduleIn(data)
	if err != nil {
		return nil, problem.BadArchive.Errorf(
			"cannot load %s: %w; build it for a wasm target, such as wasip1", path, err)
	}
	name := DefaultName(strings.TrimSuffix(filepath.Base(path), ".wasm"))
	return []found{{name, []*Variant{moduleVariant(binary)}}}, nil
}

// wasmArtifactVariant reads an artifact whose layers are not file systems.
// It returns nil for any other manifest.
func wasmArtifactVariant(ctx context.Context, store blobStore, manifest manifestOrIndex, raw []byte) (*Variant, error) {
	if indexOfType(manifest.Layers, spinLayerType) >= 0 {
		_, config, err := readDocument[imageConfig](ctx, store, *manifest.Config)
		content := contentOf(raw, config, manifest.Layers, store)
		variant := content.packedVariant(wasm.Platform())
		variant.Wasm = &Wasm{Spin: true, packed: variant}
		return variant, err
	}
	at := indexOfType(manifest.Layers, krustletLayerType, cncfLayerType, runwasiLayerType)
	if at < 0 {
		return nil, nil
	}
	stream, err := openVerified(ctx, store, manifest.Layers[at])
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	kind, err := wasm.KindOf(stream)
	if err != nil {
		return nil, fmt.Errorf("its wasm layer is unusable: %w", err)
	}
	return moduleVariant(module{blob: manifest.Layers[at], kind: kind, store: store}), nil
}

// indexOfType returns the position of the first layer that has one of the media types, or -1.
func indexOfType(layers []ocispec.Descriptor, mediaTypes ...string) int {
	return slices.IndexFunc(layers, func(layer ocispec.Descriptor) bool {
		return slices.Contains(mediaTypes, layer.MediaType)
	})
}

// packedVariant returns a variant whose layers stay packed on a node.
func (c Content) packedVariant(platform ocispec.Platform) *Variant {
	variant := &Variant{ID: digest.FromBytes(c.Config), Platform: platform, fetch: c.checked}
	for _, layer := range c.Layers {
		variant.Blobs = append(variant.Blobs, layer.Digest)
	}
	return variant
}
