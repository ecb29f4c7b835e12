//go:build integration

package integration

import (
	"archive/tar"
	"bytes"
	"regexp"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/internal/testkit/imagetest"
)

func exportOn(t *testing.T, node, name string) error {
	t.Helper()
	return process.Run(theLab.Cluster.OnNode(t.Context(), node, "ctr", "-n", "k8s.io", "images", "export", "--local",
		"/dev/null", name))
}

// afterADelta leaves the node with an image that runs, and that it cannot export.
func afterADelta(p *project, node string) {
	p.t.Helper()
	p.load("build", "--load", "--nodes", node)
	p.say("two")
	p.load("build", "--load", "--nodes", node).wantPatched(p.t, 1)
	if exportOn(p.t, node, p.fullName()) == nil {
		p.t.Fatal("the node can export the image already")
	}
}

func TestExportAfterADelta(t *testing.T) {
	t.Parallel()
	p := newLargeProject(t, "one")
	afterADelta(p, worker())
	p.load("load", "--delta=false", "--nodes", worker()).want(t, "loaded", anyLayers)
	check(t, exportOn(t, worker(), p.fullName()))
	p.load("load", "--delta=false", "--nodes", worker()).want(t, "present", 0)
}

// blobsForAnotherSnapshotter gives the worker a runtime that unpacks images for itself, as Kata does.
func (w ward) blobsForAnotherSnapshotter(t *testing.T) {
	p := w.use(newLargeProject(t, "one"))
	afterADelta(p, w.node)

	restart := func(script string) {
		onNode(t, w.node, script+" && kill -KILL $(pidof containerd)")
		eventually(t, func() error {
			return process.Run(w.OnNode(t.Context(), w.node, "crictl", "inspecti", p.image()))
		})
	}
	const config = "/etc/containerd/config.toml"
	restart(`cp ` + config + ` /config.kept && printf '%s\n' ` +
		`'[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.own]' 'runtime_type = "io.containerd.runc.v2"' ` +
		`'snapshotter = "native"' >>` + config)
	defer restart("mv /config.kept " + config)
	apply(t, w, "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: own}, handler: own}")
	wantToRun := func(t *testing.T, message string) {
		t.Helper()
		p.in(t).load("build", "--load", "--nodes", w.node).wantPatched(t, 0)
		started := pod{node: w.node, image: p.image(), spec: "runtimeClassName: own"}.start(t, w)
		wantEqual(t, "the output", logsOf(t, w, started), message)
	}
	t.Run("API", func(t *testing.T) { wantToRun(t, "two") })
	t.Run("ctr", func(t *testing.T) {
		hidePerl(t, w.node)
		p.say("three")
		wantToRun(t, "three")
	})
}

// TestDeltaOfAnEarlierRelease makes the snapshot that such a delta left: a whiteout on top of the earlier layer.
func TestDeltaOfAnEarlierRelease(t *testing.T) {
	t.Parallel()
	p := emptyProject(t)
	load := func(tag string, layers ...[]byte) outcome {
		files := imagetest.Files{}
		named := imagetest.Named("docker.io/library/"+p.name+":"+tag, files.ImageOfTars("amd64", layers...))
		p.write("image.tar", string(files.Layout(named).Tar()))
		return p.try("load", "./image.tar", "--nodes", worker())
	}
	chainOf := func(layers ...[]byte) string {
		var diffIDs []digest.Digest
		for _, layer := range layers {
			diffIDs = append(diffIDs, digest.FromBytes(layer))
		}
		return identity.ChainID(diffIDs).String()
	}
	base := imagetest.Layer(p.name)
	earlier, edited := withFolders(t, "app/", "app/lib/", "app/lib/x/"), withFolders(t, "app/")
	whiteout := imagetest.Files{"app/.wh.lib": nil}.Tar()
	later := imagetest.Files{"app/lib/x/seed": []byte("seed")}.Tar()
	load("carrier", base, earlier, whiteout).wantStatus(0)
	const snapshots = "ctr -n k8s.io snapshots "
	onNode(t, worker(), snapshots+"prepare "+p.name+" "+chainOf(base, earlier, whiteout)+" && "+
		snapshots+"commit "+chainOf(base, edited)+" "+p.name)
	load("edited", base, edited).wantStatus(0)
	onNode(t, worker(), snapshots+"label "+chainOf(base, edited)+" containerd.io/gc.root=")

	failed := load("later", base, edited, later).wantStatus(1, "a delta that removed files")
	remedy := regexp.MustCompile("`(crictl rmi [^`]+)`").FindStringSubmatch(failed.stderr)
	if remedy == nil {
		t.Fatalf("no remedy in:\n%s", failed.stderr)
	}
	onNode(t, worker(), remedy[1])
	load("later", base, edited, later).wantStatus(0)
}

func withFolders(t *testing.T, folders ...string) []byte {
	t.Helper()
	var packed bytes.Buffer
	layer := tar.NewWriter(&packed)
	for _, folder := range folders {
		check(t, layer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder, Mode: 0o755}))
	}
	check(t, layer.Close())
	return packed.Bytes()
}
