//go:build integration

package copies

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/internal/testkit/layertest"
)

func TestCopiesAreExact(t *testing.T) {
	harness.Parallel(t)
	onBareNodes(t, &harness.Lab.Engine).verify(2)
}

func TestManyCopiesAreExact(t *testing.T) {
	harness.Slow(t)
	harness.ParallelGroup(t)
	count := harness.EnvNumber(t, "COPY_CASES", 12)
	t.Run("containerd store", func(t *testing.T) {
		harness.Parallel(t)
		onBareNodes(t, &harness.Lab.Engine).verify(count)
	})
	for _, version := range []lab.EngineVersion{lab.Docker29, lab.Docker26} {
		t.Run("classic store of "+string(version), func(t *testing.T) {
			harness.Parallel(t)
			engine := engineWithNodeImage(t, lab.EngineOptions{Version: version, Store: lab.Classic})
			onBareNodes(t, engine).verify(count)
		})
	}
	t.Run("k3d", func(t *testing.T) {
		harness.Parallel(t)
		r := harness.StartReplica(t, replica.Options{Product: replica.K3d, Nodes: make([]replica.NodeOptions, 2)})
		h := host{
			Project: harness.EmptyProject(t).With(r.Environment()...),
			nodes:   []string{r.Nodes[0].Container, r.Nodes[1].Container},
		}
		howItLoads := func() string { return h.Run("load", h.FreshArchive(), "-v").Stderr }
		harness.WantText(t, howItLoads(), "using ctr")
		h.verify(count)

		// The first copy has left a relay. If that is damaged, ctr does the work again.
		harness.OnNode(t, h.nodes[0], "true >"+shell.OwnRelay)
		harness.WantText(t, howItLoads(), r.Nodes[0].Name+": using ctr", r.Nodes[1].Name+": using containerd's API")
	})
}

// host is a user, and two nodes that are containers of that user's engine.
type host struct {
	*harness.Project
	nodes []string
	flags []string // They choose the cluster.
}

func engineWithNodeImage(t *testing.T, options lab.EngineOptions) *lab.Engine {
	t.Helper()
	engine := harness.StartEngine(t, options)
	harness.Output(t, engine.Docker(t.Context(), "load", "--input", harness.Lab.Parts.NodeImage))
	return engine
}

// onBareNodes drives one node through containerd's API, and the other with ctr.
func onBareNodes(t *testing.T, engine *lab.Engine) host {
	t.Helper()
	nodes := harness.StartBareNodes(t, engine, 2)
	h := host{
		Project: harness.EmptyProject(t).With("DOCKER_HOST=" + engine.Host),
		nodes:   nodes.Names, flags: []string{"--cluster", "kind/" + nodes.Cluster},
	}
	h.Docker("exec", h.nodes[1], "rm", "/usr/bin/perl")
	return h
}

// verify copies images from the engine and from node to node, and compares each with containerd's own unpack.
func (h host) verify(randomImages int) {
	seed := uint64(harness.EnvNumber(h.T, "RAPID_SEED", 1)) << 32
	// Each image has this layer on top, so that a helper pays even on nodes with ctr.
	ballast := layerOf(entry{Header: tar.Header{Name: "ballast"}, content: harness.Noise(28 << 20)})

	h.wantCopiedFromEngine(h.builtByBuildKit())
	traits := h.archiveOf(append(everyTrait(h.Name), ballast))
	h.Docker("load", "--input", traits.archive)
	harness.Check(h.T, h.unpackWhole(traits))
	h.wantCopiedFromEngine(traits)

	traits = h.archiveOf(append(everyTrait("again"), ballast, ballast))
	harness.Check(h.T, h.unpackWhole(traits))
	h.wantCopiedFromNode(traits)

	for compared := 0; compared < randomImages; seed++ {
		pair := layertest.Draw(seed, layertest.Options{Privileged: true})
		own := layerOf(entry{Header: tar.Header{Name: harness.Unique("own")}})
		drawn := h.archiveOf(slices.Concat(pair.After, pair.Later[:1], [][]byte{own, ballast}))
		// Both refuse some layers, as where a folder with no entry lies below a file.
		if h.unpackWhole(drawn) != nil || process.Run(h.Program("docker", "load", "--input", drawn.archive)) != nil {
			continue
		}
		h.T.Log("seed", seed)
		h.wantCopiedFromEngine(drawn)
		compared++
	}
}

// sample is an image, and an archive of it.
type sample struct {
	name, archive string
	diffIDs       []digest.Digest
}

func (h host) archiveOf(layers [][]byte) sample {
	made := sample{name: "example.com/" + harness.Unique("copy") + ":dev", archive: h.Path("image.tar")}
	files := imagetest.Files{}
	// The classic store reads only Docker's own list.
	listed := struct {
		Config           string
		RepoTags, Layers []string
	}{RepoTags: []string{made.name}}
	var manifest ocispec.Manifest
	image := files.ImageOfTars(runtime.GOARCH, layers...)
	harness.Check(h.T, json.Unmarshal(files[pathOf(image)], &manifest))
	listed.Config = pathOf(manifest.Config)
	for position, layer := range layers {
		made.diffIDs = append(made.diffIDs, digest.FromBytes(layer))
		listed.Layers = append(listed.Layers, pathOf(manifest.Layers[position]))
	}
	files["manifest.json"] = imagetest.JSON([]any{listed})
	h.Write("image.tar", string(files.Layout(imagetest.Named(made.name, image)).Tar()))
	return made
}

func pathOf(blob ocispec.Descriptor) string { return "blobs/sha256/" + blob.Digest.Encoded() }

// builtByBuildKit has layers whose folders BuildKit has written itself, with finer times than their archives have.
func (h host) builtByBuildKit() sample {
	h.Write("ballast", harness.Noise(largeSize)+strings.Repeat(" ", largeSize))
	h.Write("Dockerfile", "FROM "+lab.BaseImage+`
RUN mkdir -p /a/b /c/d /e && echo 1 >/a/b/f && echo 2 >/c/d/f && echo 3 >/e/f && ln /e/f /e/g && ln -s ../a /e/l && \
    mknod /e/null c 1 3 && mkfifo /e/pipe && chown 12:34 /e/f && chmod 4750 /e/f && chmod 2775 /e
RUN rm -r /a/b /c && mkdir /c && echo 4 >/c/new && chmod 600 /e/g && mv /root /moved
COPY ballast /
`)
	made := sample{name: h.Image(), archive: h.Path("image.tar")}
	h.Docker("buildx", "build", "--tag", made.name, ".")
	h.Docker("save", "--output", made.archive, made.name)
	layers := h.Docker("image", "inspect", "--format={{json .RootFS.Layers}}", made.name)
	harness.Check(h.T, json.Unmarshal([]byte(layers), &made.diffIDs))
	harness.Check(h.T, h.unpackWhole(made))
	return made
}

// unpackWhole has the first node's containerd unpack the archive by itself, in a namespace of its own.
func (h host) unpackWhole(image sample) error {
	const script = `docker exec -i "$0" ctr -n whole images import --local - <"$1"`
	return process.Run(h.Program("sh", "-c", script, h.nodes[0], image.archive))
}

func (h host) load(source string) harness.Report {
	h.T.Helper()
	loaded := h.Run(append([]string{"load", source, "-v", "-o", "json"}, h.flags...)...)
	if strings.Contains(loaded.Stderr, "loading again") {
		h.T.Errorf("the load needed a second try:\n%s", loaded.Stderr)
	}
	return loaded.Report()
}

func (h host) wantCopiedFromEngine(image sample) {
	h.T.Helper()
	h.load(image.name).WantCopies(h.T, 2)
	h.compare(image)
}

func (h host) wantCopiedFromNode(image sample) {
	h.T.Helper()
	nodes := h.load(image.archive).Images[0].Nodes
	if nodes[0].LayersCopied+nodes[1].LayersCopied != len(image.diffIDs) || nodes[0].BytesSent*nodes[1].BytesSent != 0 {
		h.T.Errorf("one node should copy every layer from the other: %+v", nodes)
	}
	h.compare(image)
}

// compare reads the snapshots' own folders, which also show the marks that a mount would hide.
func (h host) compare(image sample) {
	h.T.Helper()
	want := h.treesOf(h.nodes[0], "whole", image)
	for _, node := range h.nodes {
		for position, got := range h.treesOf(node, "k8s.io", image) {
			if differences := got.Differences(want[position]); differences != "" {
				h.T.Errorf("layer %d on %s differs:\n%s", position+1, node, differences)
			}
		}
		left := h.Docker("exec", node, "ctr", "-n", "k8s.io", "leases", "ls", "--quiet")
		if strings.Contains(left, "devload") {
			h.T.Errorf("a lease is left on %s: %s", node, left)
		}
	}
}

// treesOf describes each layer of an image, bottom first. Each tree starts above the layer's root, to include that.
func (h host) treesOf(node, namespace string, image sample) (trees []layertest.Tree) {
	const script = `ctr -n "$0" snapshots prepare --mounts look "$1" && ctr -n "$0" snapshots rm look`
	var mounts []struct{ Options []string }
	printed := h.Docker("exec", node, "sh", "-c", script, namespace, identity.ChainID(image.diffIDs).String())
	harness.Check(h.T, json.Unmarshal([]byte(printed), &mounts))
	root := "/proc/" + h.Docker("inspect", "--format={{.State.Pid}}", node) + "/root"
	for _, option := range mounts[0].Options {
		folders, isLower := strings.CutPrefix(option, "lowerdir=")
		for folder := range strings.SplitSeq(folders, ":") {
			if isLower {
				tree, err := layertest.ReadTree(root + path.Dir(folder))
				harness.Check(h.T, err)
				trees = slices.Insert(trees, 0, tree)
			}
		}
	}
	if len(trees) != len(image.diffIDs) {
		h.T.Fatalf("%s has %d folders for %d layers", node, len(trees), len(image.diffIDs))
	}
	return trees
}

type entry struct {
	tar.Header
	content string
}

func layerOf(entries ...entry) []byte {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, each := range entries {
		each.Format, each.Size, each.ModTime = tar.FormatPAX, int64(len(each.content)), time.Unix(1_600_000_000, 123)
		if each.Mode == 0 {
			each.Mode = 0o755
		}
		if err := archive.WriteHeader(&each.Header); err != nil {
			panic(fmt.Sprint(each.Name, err))
		}
		_, _ = archive.Write([]byte(each.content)) // It fits the header.
	}
	_ = archive.Close() // It writes to memory.
	return layer.Bytes()
}

// everyTrait makes sure of what random layers have only by chance.
func everyTrait(content string) [][]byte {
	const mayBindPorts = "\x01\x00\x00\x02\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	capable := map[string]string{"SCHILY.xattr.security.capability": mayBindPorts, "SCHILY.xattr.user.empty": "x"}
	labelled := map[string]string{"SCHILY.xattr.user.note": "text"}
	return [][]byte{
		layerOf(
			entry{Header: tar.Header{Name: "gone/"}}, entry{Header: tar.Header{Name: "gone/file"}, content: content},
			entry{Header: tar.Header{Name: "hidden/"}}, entry{Header: tar.Header{Name: "hidden/file"}},
			entry{Header: tar.Header{Name: "shared/", Mode: 0o2770, Uid: 7, Gid: 8, PAXRecords: labelled}},
			entry{Header: tar.Header{Name: "shared/roots"}, content: "It does not take the folder's group."},
			entry{Header: tar.Header{Name: "closed/", Mode: 0o100}}, entry{Header: tar.Header{Name: "closed/file"}},
		),
		layerOf(
			entry{Header: tar.Header{Name: ".wh.gone"}},
			entry{Header: tar.Header{Name: "hidden/"}}, entry{Header: tar.Header{Name: "hidden/.wh..wh..opq"}},
			entry{Header: tar.Header{Name: "shared/in a folder with no entry"}},
			entry{Header: tar.Header{Name: "server", Uid: 1000, Gid: 70000, PAXRecords: capable}, content: "code"},
			entry{Header: tar.Header{Name: "sudo", Mode: 0o4755}, content: "code"},
			entry{Header: tar.Header{Name: "hidden/sudo", Typeflag: tar.TypeLink, Linkname: "sudo", Mode: 0o4755}},
			entry{Header: tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/nowhere", Uid: 5}},
			entry{Header: tar.Header{Name: "null", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3}},
			entry{Header: tar.Header{Name: "disk", Typeflag: tar.TypeBlock, Devmajor: 259, Devminor: 300}},
			entry{Header: tar.Header{Name: "pipe", Typeflag: tar.TypeFifo, Mode: 0o1620}},
		),
	}
}
