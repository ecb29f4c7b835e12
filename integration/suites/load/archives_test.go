//go:build integration

package load

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// loadSaved saves a new image together with the project's own, which the worker has,
// and loads that archive with no engine.
func loadSaved(p *harness.Project, message string) (image string) {
	p.T.Helper()
	image = p.BuildRepeating("saved", message)
	harness.Output(p.T, p.Program("docker", "save", "--output=../saved.tar", p.Image(), image))
	loaded := p.WithoutEngine().Load("load", "../saved.tar", "--nodes", harness.Worker())
	harness.WantEqual(p.T, "the archive's images", loaded.Names(), p.Image()+" "+image)
	for _, each := range loaded.Images {
		sentLayers := each.Nodes[0].LayersSent > 0
		harness.WantEqual(p.T, "whether layers of "+each.Name+" were sent", sentLayers, each.Name != p.FullName())
	}
	return image
}

func TestArchivesOfCraneAndKo(t *testing.T) {
	harness.Parallel(t)
	p, registry := harness.EmptyProject(t), harness.RunDistribution(t, nil)
	run := func(env string, command ...string) {
		t.Helper()
		harness.Output(t, p.With(strings.Fields(env)...).Program(command[0], command[1:]...))
	}
	load := func(path, want string, flags ...string) {
		t.Helper()
		args := append([]string{"load", path, "--nodes", harness.Worker()}, flags...)
		loaded := p.WithoutEngine().Load(args...).Want(t, "loaded", harness.AnyLayers)
		harness.WantEqual(t, "the name in "+path, loaded.Names(), want)
	}
	base, messages := registry+"/base:v1", map[string]string{}
	// crane's legacy format needs a history, which the lab's base image lacks.
	// What crane makes from nothing has no platform.
	p.Write("busybox.tar", string(baseLayer(t)))
	run("", "crane", "append", "--new_layer=busybox.tar", "--new_tag="+base, "--output=bare.tar")
	p.Try("load", "bare.tar", "--nodes", harness.Worker()).
		WantStatus(1, "names no platform", "crane mutate --set-platform linux/amd64")
	run("", "crane", "push", "bare.tar", base)
	run("", "crane", "mutate", base, "--set-platform=linux/amd64")
	for _, format := range []string{"tarball", "legacy", "oci"} {
		name := registry + "/" + p.Name + ":" + format
		messages[name] = "crane " + name
		p.Write("layer.tar", string(imagetest.Layer(messages[name])))
		run("", "crane", "mutate", base, "--append=layer.tar", "--cmd=/bin/cat,/file", "--tag="+name)
		run("", "crane", "pull", "--annotate-ref", "--format="+format, name, "./"+format)
		load("./"+format, name)
	}

	// With no imports, the compiler has only the runtime to build.
	p.Write("go.mod", "module "+p.Name+"\n\ngo 1.24\n")
	ko := func(message, output string) {
		p.Write("main.go", fmt.Sprintf("package main\n\nfunc main() { println(%q) }\n", message))
		run("KO_DOCKER_REPO=ko.test KO_DEFAULTBASEIMAGE="+base,
			"ko", "build", "--push=false", "--base-import-paths", "--tags=dev", "--sbom=none", output, ".")
	}
	ko("ko tarball", "--tarball=ko.tar")
	load("ko.tar", "ko.test/"+p.Name+":dev")
	ko("ko layout", "--oci-layout-path=ko")
	p.Try("load", "./ko").WantStatus(2, "has no name", "--as")
	load("./ko", p.Image(), "--as", p.Image())
	messages["ko.test/"+p.Name+":dev"], messages[p.Image()] = "ko tarball", "ko layout"
	harness.WantEachToPrint(t, messages)
}

// baseLayer returns the layer of the lab's busybox image.
func baseLayer(t *testing.T) []byte {
	t.Helper()
	base := harness.ReadFile(t, harness.Lab.Parts.BaseImage)
	files, err := ociarchive.Index(io.NewSectionReader(strings.NewReader(base), 0, int64(len(base))))
	harness.Check(t, err)
	read := func(name string) []byte {
		file, err := files.Open(name)
		harness.Check(t, err)
		data, err := io.ReadAll(file)
		harness.Check(t, err)
		return data
	}
	var listed []ociarchive.DockerEntry
	harness.Check(t, json.Unmarshal(read("manifest.json"), &listed))
	return read(listed[0].Layers[0])
}

// oddLayers returns 120 layers on busybox. Some are empty, in both ways that a layer can be, and some repeat.
func oddLayers(t *testing.T, mark string) [][]byte {
	t.Helper()
	layers := [][]byte{baseLayer(t), imagetest.Layer(mark), imagetest.Files{}.Tar(), {}}
	for len(layers) < 119 {
		layers = append(layers, imagetest.Layer(fmt.Sprint(mark, len(layers)%20)))
	}
	return append(layers, layers[1])
}

func configOf(layers [][]byte) []byte {
	config := ocispec.Image{
		Platform: ocispec.Platform{OS: "linux", Architecture: "amd64"}, RootFS: ocispec.RootFS{Type: "layers"},
		Config: ocispec.ImageConfig{Cmd: []string{"/bin/cat", "/file"}},
	}
	for _, layer := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, digest.FromBytes(layer))
	}
	return imagetest.JSON(config)
}

// mislabelled returns a layout with nested indexes and an absent platform,
// whose layers have each compression under each label.
func mislabelled(t *testing.T, name string, layers [][]byte) imagetest.Files {
	t.Helper()
	encoder, err := zstd.NewWriter(nil, zstd.WithZeroFrames(true))
	harness.Check(t, err)
	files := imagetest.Files{}
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: files.Blob(ocispec.MediaTypeImageConfig, configOf(layers)),
	}
	labels := []string{ocispec.MediaTypeImageLayer, ocispec.MediaTypeImageLayerGzip, ocispec.MediaTypeImageLayerZstd}
	for i, layer := range layers {
		switch i % 3 {
		case 1:
			layer = imagetest.Gzip(layer)
		case 2:
			layer = encoder.EncodeAll(layer, nil)
		}
		manifest.Layers = append(manifest.Layers, files.Blob(labels[i/3%3], layer))
	}
	absent := imagetest.Files{}.Image("arm64", "absent")
	nested := files.Index(absent, files.Index(files.Blob(manifest.MediaType, imagetest.JSON(manifest))))
	return files.Layout(imagetest.Named(name, nested))
}

// linked returns a legacy archive in which every layer is a symbolic link that comes before its target.
func linked(t *testing.T, name string, layers [][]byte) []byte {
	t.Helper()
	files := imagetest.Files{"config.json": configOf(layers)}
	entry := ociarchive.DockerEntry{Config: "config.json", RepoTags: []string{name}}
	var links bytes.Buffer
	for i, layer := range layers {
		link, target := fmt.Sprintf("%d/layer.tar", i), digest.FromBytes(layer).Encoded()
		header := &tar.Header{Name: link, Typeflag: tar.TypeSymlink, Linkname: "../" + target}
		harness.Check(t, tar.NewWriter(&links).WriteHeader(header))
		files[target], entry.Layers = layer, append(entry.Layers, link)
	}
	files["manifest.json"] = imagetest.JSON([]ociarchive.DockerEntry{entry})
	return append(links.Bytes(), files.Tar()...)
}

// No program writes all these oddities into one image, so the test does.
func TestOddArchivesRun(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t)
	layers := oddLayers(t, "oci "+p.Name)
	p.Write("oci.tar", string(mislabelled(t, p.Name+":oci", layers).Tar()))
	few := oddLayers(t, "legacy "+p.Name)
	p.Write("legacy.tar", string(linked(t, p.Name+":legacy", append(few[:6], few[1]))))
	load := []string{"load", "oci.tar", "legacy.tar", "--nodes", harness.Worker()}
	p.Load(load...).Want(t, "loaded", harness.AnyLayers)
	p.Load(load...).Want(t, "present", 0)

	editedLayers := append(slices.Clone(layers[:119]), imagetest.Layer("edited "+p.Name))
	p.Write("edited.tar", string(mislabelled(t, p.Name+":edited", editedLayers).Tar()))
	p.Load("load", "edited.tar", "--nodes", harness.Worker()).Want(t, "loaded", 1)
	harness.WantEachToPrint(t, map[string]string{
		p.Name + ":oci":    "oci " + p.Name,
		p.Name + ":legacy": "legacy " + p.Name,
		p.Name + ":edited": "edited " + p.Name,
	})
}
