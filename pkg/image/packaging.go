package image

import (
	"archive/tar"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/format/wasm"
)

// WasmFormat is a way to package a wasm binary.
type WasmFormat string

// The packagings.
const (
	// WasmKrustlet is the artifact of wasm-to-oci, the only one that krustlet pulls.
	WasmKrustlet WasmFormat = "krustlet"
	// WasmCNCF is the CNCF's wasm artifact. Its pods must set a command.
	WasmCNCF WasmFormat = "cncf"
	// WasmImage is a container image that holds the binary. runwasi's shims and crun run it.
	WasmImage WasmFormat = "image"
)

// WasmEntrypoint is where WasmImage puts the binary. crun recognises wasm by the file's extension.
const WasmEntrypoint = "/module.wasm"

// Package returns the binary in one packaging, for a node of this platform.
// An image that is in that packaging already, or is a Spin application, stays as it is.
func (w *Wasm) Package(ctx context.Context, format WasmFormat, node ocispec.Platform) (*Variant, error) {
	if w.Spin || w.packed != nil && format == WasmImage {
		return w.packed, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	key := string(format)
	if format == WasmImage {
		key += node.Architecture
	}
	if w.packaged[key] != nil {
		return w.packaged[key], nil
	}
	binary, err := w.module(ctx)
	if err != nil {
		return nil, err
	}
	var variant *Variant
	switch format {
	case WasmKrustlet:
		variant, err = binary.artifact("", krustletConfigType, krustletLayerType)
	case WasmCNCF:
		variant, err = binary.artifact(ocispec.MediaTypeImageManifest, cncfConfigType, cncfLayerType)
	case WasmImage:
		variant, err = binary.image(ctx, node)
	default:
		err = fmt.Errorf("there is no wasm format %q", format)
	}
	if err != nil {
		return nil, err
	}
	if w.packaged == nil {
		w.packaged = map[string]*Variant{}
	}
	variant.Wasm = &Wasm{Component: binary.kind == wasm.Component, packed: variant, module: w.module}
	w.packaged[key] = variant
	return variant, nil
}

// artifact packages the binary as an OCI artifact.
// manifestType is empty for krustlet, which refuses a manifest that states OCI's media type.
func (m module) artifact(manifestType, configType, layerType string) (*Variant, error) {
	// The binary's digest in the config keeps two modules from sharing an image ID.
	config := struct {
		Created      string          `json:"created"`
		Architecture string          `json:"architecture"`
		OS           string          `json:"os"`
		LayerDigests []digest.Digest `json:"layerDigests"`
		Component    json.RawMessage `json:"component,omitempty"`
	}{
		Created:      "1970-01-01T00:00:00Z",
		Architecture: "wasm",
		OS:           "wasip1",
		LayerDigests: []digest.Digest{m.blob.Digest},
	}
	if m.kind == wasm.Component {
		config.OS = "wasip2"
		config.Component = json.RawMessage(`{"exports":[],"imports":[]}`)
	}
	rawConfig, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	layers := []ocispec.Descriptor{{MediaType: layerType, Digest: m.blob.Digest, Size: m.blob.Size}}
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: manifestType,
		Config:    describe(configType, rawConfig),
		Layers:    layers,
	})
	content := contentOf(manifest, rawConfig, layers, m.store)
	return content.packedVariant(ocispec.Platform{OS: config.OS, Architecture: config.Architecture}), err
}

// image packs the binary as a container image, which claims the node's own platform. The runtimes accept that,
// and containerd 2.1 and later would pull an image for any other platform without unpacking it.
func (m module) image(ctx context.Context, node ocispec.Platform) (*Variant, error) {
	hash := digest.SHA256.Digester()
	size := new(byteCount)
	if err := m.writeLayer(ctx, io.MultiWriter(hash.Hash(), size)); err != nil {
		return nil, err
	}
	layer := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: hash.Digest(), Size: int64(*size)}
	platform := ocispec.Platform{OS: "linux", Architecture: node.Architecture}
	config, err := json.Marshal(ocispec.Image{
		Platform: platform,
		Config:   ocispec.ImageConfig{Entrypoint: []string{WasmEntrypoint}},
		RootFS:   ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{layer.Digest}},
	})
	if err != nil {
		return nil, err
	}
	content, err := newContent(config, []ocispec.Descriptor{layer}, moduleLayer{m, layer})
	if err != nil {
		return nil, err
	}
	return &Variant{
		ID:       digest.FromBytes(config),
		Platform: platform,
		DiffIDs:  []digest.Digest{layer.Digest},
		fetch:    content.checked,
	}, nil
}

func (m module) writeLayer(ctx context.Context, to io.Writer) error {
	binary, err := openVerified(ctx, m.store, m.blob)
	if err != nil {
		return err
	}
	defer binary.Close()
	archive := tar.NewWriter(to)
	if err := archive.WriteHeader(&tar.Header{Name: WasmEntrypoint[1:], Size: m.blob.Size, Mode: 0o755}); err != nil {
		return err
	}
	if _, err := io.Copy(archive, binary); err != nil {
		return err
	}
	return archive.Close()
}

type byteCount int64

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}

// moduleLayer is a blobStore with a single layer, which it packs again for each reader.
type moduleLayer struct {
	module
	layer ocispec.Descriptor
}

func (l moduleLayer) Size(_ context.Context, blob digest.Digest) (int64, error) {
	if blob != l.layer.Digest {
		return 0, fs.ErrNotExist
	}
	return l.layer.Size, nil
}

func (l moduleLayer) Open(ctx context.Context, _ ocispec.Descriptor) (io.ReadCloser, error) {
	reader, writer := io.Pipe()
	go func() { _ = writer.CloseWithError(l.writeLayer(ctx, writer)) }()
	return reader, nil
}
