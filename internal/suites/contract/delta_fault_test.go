package contract

import (
	"context"
	"os"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/testkit/containerdtest"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/detect"
)

func TestDamagedLayerNeverGivesItsSnapshot(t *testing.T) {
	t.Parallel()
	c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
	c.mustLoadDeltas(t, app.build("one"), 0, 2)
	blobOf := func(message string) string {
		return ociarchive.BlobPath(digest.FromBytes(imagetest.Gzip(app.layer(message))))
	}

	t.Log("a blob that does not match its digest, though it unpacks rightly")
	corrupt := app.build("two")
	corrupt[blobOf("two")][gzipTimeOffset]++
	c.mustFail(t, corrupt, "its bytes do not match its digest")

	t.Log("a sound blob that is not the layer which the config names")
	files := imagetest.Files{}
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    files.Blob(ocispec.MediaTypeImageConfig, imagetest.ConfigOfTars("amd64", app.layers("two")...)),
	}
	for _, layer := range app.layers("six") {
		manifest.Layers = append(manifest.Layers, files.Blob(ocispec.MediaTypeImageLayerGzip, imagetest.Gzip(layer)))
	}
	files.Layout(imagetest.Named(app.name, files.Blob(manifest.MediaType, imagetest.JSON(manifest))))
	c.mustFail(t, files, "but the image's config says")

	for _, call := range c.nodes[0].TakeCalls() {
		if commits(call, chainOf(app.layers("two"))) {
			t.Error("a snapshot was committed under the damaged layer's chain ID")
		}
	}
	c.wantOutput(t, app.name, "one")
}

func commits(call containerdtest.Call, chain string) bool {
	request, hasName := call.Request.(interface{ GetName() string })
	return call.Method == "Snapshots.Commit" && hasName && request.GetName() == chain
}

func TestLossesCostOnlyAWholeLayer(t *testing.T) {
	t.Parallel()
	c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
	c.mustLoadDeltas(t, app.build("one"), 0, 2)
	ofAnotherLayer, err := os.ReadFile(listOf(t, app.layer("one")))
	check(t, err)

	t.Log("a lost index")
	check(t, os.Remove(listOf(t, app.layer("one"))))
	c.mustSendWhole(t, app.build("two"), "its earlier version is not known")

	t.Log("a damaged index, by which nothing would have changed")
	check(t, os.WriteFile(listOf(t, app.layer("two")), ofAnotherLayer, 0o600))
	app.dependencies["added"] = nil
	c.mustSendWhole(t, app.build("one"), "damaged")
	c.wantOutput(t, app.name, "one")

	t.Log("a recreated cluster")
	c = startCluster(t, detect.ViaVM, "node-a")
	c.mustSendWhole(t, app.build("three"), "the node has no earlier version")
	c.mustLoadDeltas(t, app.build("four"), 1, 0)
	c.wantOutput(t, app.name, "four")
}

func TestDeltaThatFailsOnTheNodeCostsOnlyAWholeLayer(t *testing.T) {
	t.Parallel()
	// NotFound is what the node answers if the base has just been collected.
	for method, code := range map[string]codes.Code{
		"Snapshots.Prepare": codes.NotFound, "Diff.Apply": codes.Unknown, "Snapshots.Commit": codes.Unknown,
	} {
		c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
		c.mustLoadDeltas(t, app.build("one"), 0, 2)
		var hasFailed atomic.Bool
		c.nodes[0].SetHook(func(_ context.Context, call containerdtest.Call) error {
			if call.Method == method && hasFailed.CompareAndSwap(false, true) {
				return status.Error(code, "a fault of the test")
			}
			return nil
		})

		c.mustSendWhole(t, app.build("two"), "a fault of the test")
		c.wantOutput(t, app.name, "two")
		c.wantNothingLeftBehind(t)
		c.mustLoadDeltas(t, app.build("three"), 1, 0)
	}
}

func TestDeltaSurvivesTheCollectorBeforeEveryCall(t *testing.T) {
	t.Parallel()
	c, app, upper := startCluster(t, detect.ViaVM, "node-a"), newLargeApp(), newLargeApp()
	c.mustLoadDeltas(t, app.build("one", upper.dependencies.Tar()), 0, 3)
	containerd := c.nodes[0]
	containerd.SetHook(func(context.Context, containerdtest.Call) error {
		return containerd.CollectGarbage(t.Context())
	})

	c.mustLoadDeltas(t, app.build("two", upper.dependencies.Tar()), 2, 0)
	c.collectGarbage(t)
	c.wantOutput(t, app.name, "two")
}
