package contract

import (
	"slices"
	"testing"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
)

// hasBlobs reports whether the node holds every layer packed, after its collector has run.
func (c *cluster) hasBlobs(t *testing.T, layers [][]byte) bool {
	t.Helper()
	c.collectGarbage(t)
	blobs, err := c.nodes[0].Blobs(t.Context())
	check(t, err)
	return !slices.ContainsFunc(layers, func(layer []byte) bool {
		packed := digest.FromBytes(imagetest.Gzip(layer))
		return !slices.ContainsFunc(blobs, func(blob content.Info) bool { return blob.Digest == packed })
	})
}

func TestWithoutDeltasTheNodeGetsEveryBlob(t *testing.T) {
	t.Parallel()
	c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
	load := func(message, flag string, status loaders.Status, deltas, whole int) {
		t.Helper()
		args := append([]string{"load", imagetest.Save(t, app.build(message).Tar()), flag}, c.routeFlags()...)
		printed := c.devload(t, 0, args...)
		got := decode[loaders.Report](t, printed).Images[0].Nodes[0]
		if got.Status != status || got.LayersPatched != deltas || got.LayersSent != whole || printed.stderr != "" {
			t.Errorf("got %+v and the warnings %q, want %s with %d deltas and %d sent",
				got, printed.stderr, status, deltas, whole)
		}
		if has := c.hasBlobs(t, app.layers(message)); has != (deltas == 0) {
			t.Errorf("after a load of %s with %s, that the node has every blob is %t", message, flag, has)
		}
	}
	load("one", "--delta", loaders.Loaded, 0, 2)
	load("two", "--delta", loaders.Loaded, 1, 0)
	load("two", "--delta=false", loaders.Loaded, 0, 1)
	load("two", "--delta=false", loaders.Present, 0, 0)
	load("three", "--delta=false", loaders.Loaded, 0, 1)
}

func TestNodeWithSpegelGetsEveryBlob(t *testing.T) {
	t.Parallel()
	for name, install := range map[string]func(*testing.T, *cluster){
		"built into k3s": func(_ *testing.T, c *cluster) {
			c.detected.Nodes[0].Labels = map[string]string{"p2p.k3s.cattle.io/enabled": "true"}
		},
		"from its chart": func(t *testing.T, c *cluster) { //nolint:thelper // It is a part of the test.
			c.mustLoad(t, imagetest.Archive("ghcr.io/spegel-org/spegel:v0", "spegel"), loaders.Loaded, 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
			c.mustLoadDeltas(t, app.build("one"), 0, 2)
			install(t, c)
			c.mustLoadDeltas(t, app.build("two"), 0, 1)
			if !c.hasBlobs(t, app.layers("two")) {
				t.Error("the node lacks a blob")
			}
		})
	}
}
