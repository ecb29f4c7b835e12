//go:build integration

package integration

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

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// wantEachToPrint starts a pod from each image at once, on the one worker.
func wantEachToPrint(t *testing.T, messages map[string]string) {
	t.Helper()
	pods := map[string]string{}
	for image := range messages {
		pods[image] = pod{node: worker(), image: image}.start(t, theLab.Cluster)
	}
	for image, name := range pods {
		wantEqual(t, "the output of "+image, logsOf(t, theLab.Cluster, name), messages[image])
	}
}

// names lists the images of a report, sorted.
func (r report) names() string {
	var names []string
	for _, image := range r.Images {
		names = append(names, strings.TrimPrefix(image.Name, "docker.io/library/"))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// buildRepeating builds the tag from new layers, of which one is empty and one comes twice.
func (p *project) buildRepeating(tag, message string) (image string) {
	p.t.Helper()
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY message.txt /\nWORKDIR /tmp\n"+
		"COPY Dockerfile /message.txt\nCOPY message.txt /\nCMD [\"cat\", \"/message.txt\"]\n")
	p.say(message)
	p.run("build", "--tag", tag)
	return p.name + ":" + tag
}

// loadSaved saves a new image together with the project's own, which the worker has,
// and loads that archive with no engine.
func (p *project) loadSaved(message string) (image string) {
	p.t.Helper()
	image = p.buildRepeating("saved", message)
	output(p.t, p.program("docker", "save", "--output=../saved.tar", p.image(), image))
	loaded := p.withoutEngine().load("load", "../saved.tar", "--nodes", worker())
	wantEqual(p.t, "the archive's images", loaded.names(), p.image()+" "+image)
	for _, each := range loaded.Images {
		sentLayers := each.Nodes[0].LayersSent > 0
		wantEqual(p.t, "whether layers of "+each.Name+" were sent", sentLayers, each.Name != p.fullName())
	}
	return image
}

func TestArchivesOfCraneAndKo(t *testing.T) {
	t.Parallel()
	p, registry := emptyProject(t), runDistribution(t, nil)
	run := func(env string, command ...string) {
		t.Helper()
		output(t, p.with(strings.Fields(env)...).program(command[0], command[1:]...))
	}
	load := func(path, want string, flags ...string) {
		t.Helper()
		args := append([]string{"load", path, "--nodes", worker()}, flags...)
		loaded := p.withoutEngine().load(args...).want(t, "loaded", anyLayers)
		wantEqual(t, "the name in "+path, loaded.names(), want)
	}
	base, messages := registry+"/base:v1", map[string]string{}
	// crane's legacy format needs a history, which the lab's base image lacks.
	// What crane makes from nothing has no platform.
	p.write("busybox.tar", string(baseLayer(t)))
	run("", "crane", "append", "--new_layer=busybox.tar", "--new_tag="+base, "--output=bare.tar")
	p.try("load", "bare.tar", "--nodes", worker()).
		wantStatus(1, "names no platform", "crane mutate --set-platform linux/amd64")
	run("", "crane", "push", "bare.tar", base)
	run("", "crane", "mutate", base, "--set-platform=linux/amd64")
	for _, format := range []string{"tarball", "legacy", "oci"} {
		name := registry + "/" + p.name + ":" + format
		messages[name] = "crane " + name
		p.write("layer.tar", string(imagetest.Layer(messages[name])))
		run("", "crane", "mutate", base, "--append=layer.tar", "--cmd=/bin/cat,/file", "--tag="+name)
		run("", "crane", "pull", "--annotate-ref", "--format="+format, name, "./"+format)
		load("./"+format, name)
	}

	// With no imports, the compiler has only the runtime to build.
	p.write("go.mod", "module "+p.name+"\n\ngo 1.24\n")
	ko := func(message, output string) {
		p.write("main.go", fmt.Sprintf("package main\n\nfunc main() { println(%q) }\n", message))
		run("KO_DOCKER_REPO=ko.test KO_DEFAULTBASEIMAGE="+base,
			"ko", "build", "--push=false", "--base-import-paths", "--tags=dev", "--sbom=none", output, ".")
	}
	ko("ko tarball", "--tarball=ko.tar")
	load("ko.tar", "ko.test/"+p.name+":dev")
	ko("ko layout", "--oci-layout-path=ko")
	p.try("load", "./ko").wantStatus(2, "has no name", "--as")
	load("./ko", p.image(), "--as", p.image())
	messages["ko.test/"+p.name+":dev"], messages[p.image()] = "ko tarball", "ko layout"
	wantEachToPrint(t, messages)
}

// baseLayer is busybox.
func baseLayer(t *testing.T) []byte {
	t.Helper()
	base := readFile(t, theLab.Parts.BaseImage)
	files, err := ociarchive.Index(io.NewSectionReader(strings.NewReader(base), 0, int64(len(base))))
	check(t, err)
	read := func(name string) []byte {
		file, err := files.Open(name)
		check(t, err)
		data, err := io.ReadAll(file)
		check(t, err)
		return data
	}
	var listed []ociarchive.DockerEntry
	check(t, json.Unmarshal(read("manifest.json"), &listed))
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

// mislabelled is a layout with nested indexes and an absent platform,
// whose layers have each compression under each label.
func mislabelled(t *testing.T, name string, layers [][]byte) imagetest.Files {
	t.Helper()
	encoder, err := zstd.NewWriter(nil, zstd.WithZeroFrames(true))
	check(t, err)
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

// linked is a legacy archive in which every layer is a symbolic link that comes before its target.
func linked(t *testing.T, name string, layers [][]byte) []byte {
	t.Helper()
	files := imagetest.Files{"config.json": configOf(layers)}
	entry := ociarchive.DockerEntry{Config: "config.json", RepoTags: []string{name}}
	var links bytes.Buffer
	for i, layer := range layers {
		link, target := fmt.Sprintf("%d/layer.tar", i), digest.FromBytes(layer).Encoded()
		header := &tar.Header{Name: link, Typeflag: tar.TypeSymlink, Linkname: "../" + target}
		check(t, tar.NewWriter(&links).WriteHeader(header))
		files[target], entry.Layers = layer, append(entry.Layers, link)
	}
	files["manifest.json"] = imagetest.JSON([]ociarchive.DockerEntry{entry})
	return append(links.Bytes(), files.Tar()...)
}

// No program writes all these oddities into one image, so the test does.
func TestOddArchivesRun(t *testing.T) {
	t.Parallel()
	p := emptyProject(t)
	layers := oddLayers(t, "oci "+p.name)
	p.write("oci.tar", string(mislabelled(t, p.name+":oci", layers).Tar()))
	few := oddLayers(t, "legacy "+p.name)
	p.write("legacy.tar", string(linked(t, p.name+":legacy", append(few[:6], few[1]))))
	load := []string{"load", "oci.tar", "legacy.tar", "--nodes", worker()}
	p.load(load...).want(t, "loaded", anyLayers)
	p.load(load...).want(t, "present", 0)

	editedLayers := append(slices.Clone(layers[:119]), imagetest.Layer("edited "+p.name))
	p.write("edited.tar", string(mislabelled(t, p.name+":edited", editedLayers).Tar()))
	p.load("load", "edited.tar", "--nodes", worker()).want(t, "loaded", 1)
	wantEachToPrint(t, map[string]string{
		p.name + ":oci":    "oci " + p.name,
		p.name + ":legacy": "legacy " + p.name,
		p.name + ":edited": "edited " + p.name,
	})
}
