package image

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/testkit/imagetest"
)

const (
	moduleA   = "\x00asm\x01\x00\x00\x00\x00\x02\x01a"
	moduleB   = "\x00asm\x01\x00\x00\x00\x00\x02\x01b"
	component = "\x00asm\x0d\x00\x01\x00"
)

func openModule(t *testing.T, name, binary string) (*Image, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(binary), 0o600); err != nil {
		t.Fatal(err)
	}
	set, err := Open(t.Context(), Options{}, Source{From: path})
	if err != nil {
		return nil, err
	}
	t.Cleanup(set.Close)
	return set.Images[0], nil
}

func packaged(t *testing.T, opened *Image, format WasmFormat) (*Variant, *Content, string) {
	t.Helper()
	variant, err := opened.Wasm().Wasm.Package(t.Context(), format, linux("arm64"))
	if err != nil {
		t.Fatal(err)
	}
	content, err := variant.FetchAll(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var layer bytes.Buffer
	if err := content.Copy(t.Context(), &layer, len(content.Layers)-1); err != nil {
		t.Fatal(err)
	}
	return variant, content, layer.String()
}

func TestModuleFile(t *testing.T) {
	opened, err := openModule(t, "My Filter.wasm", moduleA)
	wantRef := Name("docker.io/library/my-filter:devload-" + digest.FromString(moduleA).Encoded()[:12])
	if err != nil || opened.Ref() != wantRef || opened.Name.Tag() != "dev" {
		t.Errorf("got %+v, %v", opened, err)
	}
	if opened, err := openModule(t, "c.wasm", component); err != nil || !opened.Wasm().Wasm.Component {
		t.Errorf("a component opens as %+v, %v", opened, err)
	}
	truncated := moduleA[:len(moduleA)-1]
	for _, binary := range []string{"", "\x7fELF\x02\x01\x01\x00", "\x00asm\x02\x00\x00\x00", truncated} {
		if _, err := openModule(t, "x.wasm", binary); problem.CodeOf(err) != problem.BadArchive {
			t.Errorf("%q gives %v", binary, err)
		}
	}
}

func TestPackagings(t *testing.T) {
	a, _ := openModule(t, "a.wasm", moduleA)
	b, _ := openModule(t, "a.wasm", moduleB)
	for format, want := range map[WasmFormat][3]string{
		WasmKrustlet: {"", "application/vnd.wasm.config.v1+json", "application/vnd.wasm.content.layer.v1+wasm"},
		WasmCNCF:     {ocispec.MediaTypeImageManifest, "application/vnd.wasm.config.v0+json", "application/wasm"},
		WasmImage:    {ocispec.MediaTypeImageManifest, ocispec.MediaTypeImageConfig, ocispec.MediaTypeImageLayer},
	} {
		variant, content, layer := packaged(t, a, format)
		var manifest ocispec.Manifest
		if err := json.Unmarshal(content.Manifest, &manifest); err != nil {
			t.Fatal(err)
		}
		if got := [3]string{manifest.MediaType, manifest.Config.MediaType, manifest.Layers[0].MediaType}; got != want {
			t.Errorf("%s has the types %q, want %q", format, got, want)
		}
		if !strings.Contains(layer, moduleA) || (layer == moduleA) == (format == WasmImage) {
			t.Errorf("%s has the layer %q", format, layer)
		}
		if other, _, _ := packaged(t, b, format); other.ID == variant.ID {
			t.Errorf("two modules share the ID %s as %s", variant.ID, format)
		}
	}
}

func foreignImage(t *testing.T, configType string, config []byte, layerTypes ...string) *Image {
	t.Helper()
	files, manifest := imagetest.Files{}, ocispec.Manifest{}
	manifest.Config = files.Blob(configType, config)
	for _, layerType := range layerTypes {
		data := []byte(moduleA)
		if layerType == ocispec.MediaTypeImageLayerGzip {
			data = imagetest.Gzip(imagetest.Files{"./srv/app.wasm": data}.Tar())
		}
		manifest.Layers = append(manifest.Layers, files.Blob(layerType, data))
	}
	root := files.Index(files.Blob(ocispec.MediaTypeImageManifest, imagetest.JSON(manifest)))
	return mustOpen(t, archiveOf(files, root))[0]
}

func TestWasmImagesFromElsewhereAreConverted(t *testing.T) {
	diffID := digest.FromBytes(imagetest.Files{"./srv/app.wasm": []byte(moduleA)}.Tar())
	config := imagetest.JSON(ocispec.Image{
		Platform: ocispec.Platform{OS: "wasi", Architecture: "wasm"},
		Config:   ocispec.ImageConfig{Entrypoint: []string{"app.wasm"}, WorkingDir: "/srv"},
		RootFS:   ocispec.RootFS{DiffIDs: []digest.Digest{diffID}},
	})
	for name, opened := range map[string]*Image{
		"wasm-to-oci": foreignImage(t, krustletConfigType, []byte("{}"), krustletLayerType),
		"CNCF":        foreignImage(t, cncfConfigType, []byte("{}"), cncfLayerType),
		"runwasi":     foreignImage(t, ocispec.MediaTypeImageConfig, []byte("{}"), runwasiLayerType),
		"wasi/wasm":   foreignImage(t, ocispec.MediaTypeImageConfig, config, ocispec.MediaTypeImageLayerGzip),
	} {
		if _, _, layer := packaged(t, opened, WasmKrustlet); layer != moduleA {
			t.Errorf("%s gives krustlet %q", name, layer)
		}
		variant, _, _ := packaged(t, opened, WasmImage)
		if (variant.ID == digest.FromBytes(config)) != (name == "wasi/wasm") {
			t.Errorf("%s as a container image has the ID %s", name, variant.ID)
		}
	}
}

func TestSpinApplicationStaysAsItIs(t *testing.T) {
	config := []byte(`{"architecture":"wasm","os":"wasip1"}`)
	application := foreignImage(t, ocispec.MediaTypeImageConfig, config, krustletLayerType, spinLayerType)
	variant, content, _ := packaged(t, application, WasmImage)
	isSame := variant.ID == digest.FromBytes(config)
	if !variant.Wasm.Spin || !isSame || len(variant.Blobs) != 2 || content.Layers[1].MediaType != spinLayerType {
		t.Errorf("got %+v with %+v", variant, content.Layers)
	}
}
