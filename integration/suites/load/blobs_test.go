//go:build integration

package load

import (
	"archive/tar"
	"bytes"
	"regexp"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/internal/testkit/imagetest"
)

func TestExportAfterADelta(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewLargeProject(t, "one")
	harness.AfterADelta(p, harness.Worker())
	p.Load("load", "--delta=false", "--nodes", harness.Worker()).Want(t, "loaded", harness.AnyLayers)
	harness.Check(t, harness.ExportOn(t, harness.Worker(), p.FullName()))
	p.Load("load", "--delta=false", "--nodes", harness.Worker()).Want(t, "present", 0)
}

// An earlier release sent removals as deltas. This test makes such a snapshot: a whiteout on top of the earlier layer.
func TestDeltaOfAnEarlierRelease(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t)
	load := func(tag string, layers ...[]byte) harness.Outcome {
		files := imagetest.Files{}
		named := imagetest.Named("docker.io/library/"+p.Name+":"+tag, files.ImageOfTars("amd64", layers...))
		p.Write("image.tar", string(files.Layout(named).Tar()))
		return p.Try("load", "./image.tar", "--nodes", harness.Worker())
	}
	chainOf := func(layers ...[]byte) string {
		var diffIDs []digest.Digest
		for _, layer := range layers {
			diffIDs = append(diffIDs, digest.FromBytes(layer))
		}
		return identity.ChainID(diffIDs).String()
	}
	base := imagetest.Layer(p.Name)
	earlier, edited := withFolders(t, "app/", "app/lib/", "app/lib/x/"), withFolders(t, "app/")
	whiteout := imagetest.Files{"app/.wh.lib": nil}.Tar()
	later := imagetest.Files{"app/lib/x/seed": []byte("seed")}.Tar()
	load("carrier", base, earlier, whiteout).WantStatus(0)
	const snapshots = "ctr -n k8s.io snapshots "
	harness.OnNode(t, harness.Worker(), snapshots+"prepare "+p.Name+" "+chainOf(base, earlier, whiteout)+" && "+
		snapshots+"commit "+chainOf(base, edited)+" "+p.Name)
	load("edited", base, edited).WantStatus(0)
	harness.OnNode(t, harness.Worker(), snapshots+"label "+chainOf(base, edited)+" containerd.io/gc.root=")

	failed := load("later", base, edited, later).WantStatus(1, "a delta that removed files")
	remedy := regexp.MustCompile("`(crictl rmi [^`]+)`").FindStringSubmatch(failed.Stderr)
	if remedy == nil {
		t.Fatalf("no remedy in:\n%s", failed.Stderr)
	}
	harness.OnNode(t, harness.Worker(), remedy[1])
	load("later", base, edited, later).WantStatus(0)
}

func withFolders(t *testing.T, folders ...string) []byte {
	t.Helper()
	var packed bytes.Buffer
	layer := tar.NewWriter(&packed)
	for _, folder := range folders {
		harness.Check(t, layer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder, Mode: 0o755}))
	}
	harness.Check(t, layer.Close())
	return packed.Bytes()
}
