package contract

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	contentapi "github.com/containerd/containerd/api/services/content/v1"

	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
)

// TestRouteContract is the contract of integration/route_contract_test.go.
func TestRouteContract(t *testing.T) {
	t.Parallel()
	onEachNodeRoute(t, testRouteContract)
	t.Run(string(detect.ViaRegistry), func(t *testing.T) {
		t.Parallel()
		testRouteContract(t, detect.ViaRegistry)
	})
}

func testRouteContract(t *testing.T, via detect.Via) { //nolint:thelper // It is the test itself.
	c := startCluster(t, via, "node-a", "node-b")

	t.Log("first load")
	first := c.mustLoad(t, build("one"), loaders.Loaded, 2)
	c.wantOutput(t, c.podImage(), "one")
	c.wantOutput(t, string(first.Ref), "one")
	c.wantLayersReceived(t, baseLayer, "one")
	c.collectGarbage(t)

	t.Log("no-op")
	c.mustLoad(t, build("one"), loaders.Present, 0)
	c.wantLayersReceived(t)

	t.Log("incremental load, which moves the tag")
	second := c.mustLoad(t, build("two"), loaders.Loaded, 1)
	c.wantOutput(t, c.podImage(), "two")
	c.wantLayersReceived(t, "two")
	c.collectGarbage(t)

	t.Log("back to the first build, and forth again")
	c.mustLoad(t, build("one"), loaders.Loaded, 0)
	c.wantOutput(t, c.podImage(), "one")
	c.mustLoad(t, build("two"), loaders.Loaded, 0)
	c.wantOutput(t, c.podImage(), "two")
	c.wantLayersReceived(t)

	t.Log("failed loads")
	c.mustFail(t, buildWithCorruptBlob(), "its bytes do not match its digest")
	if via != detect.ViaRegistry { // See TestRegistryRouteReportsAnImageThatNodesCannotUnpack.
		c.mustFail(t, buildWithWrongDiffID(), "but the image's config says")
	}
	c.collectGarbage(t)
	c.wantOutput(t, c.podImage(), "two")
	c.wantOutput(t, string(first.Ref), "one")
	c.wantOutput(t, string(second.Ref), "two")
	c.wantNothingLeftBehind(t)
}

// wantLayersReceived checks which layers have reached the registry or each node since the last check.
// It reads the servers' logs, and not devload's own report.
func (c *cluster) wantLayersReceived(t *testing.T, want ...string) {
	t.Helper()
	for destination, uploads := range c.takeUploads() {
		var got []string
		for _, layer := range []string{baseLayer, "one", "two"} {
			if strings.Contains(uploads, layerDigest(layer).Encoded()) {
				got = append(got, layer)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s received the layers %q, want %q", destination, got, want)
		}
	}
}

// takeUploads returns, for the registry or for each node, a text that has the digests of the blobs that it was sent.
func (c *cluster) takeUploads() map[string]string {
	if c.via == detect.ViaRegistry {
		return map[string]string{"the registry": strings.Join(c.Registry.TakeWrites(), "\n")}
	}
	uploads := map[string]string{}
	for _, each := range c.nodes {
		var digests []string
		for _, call := range each.TakeCalls() {
			if write, ok := call.Request.(*contentapi.WriteContentRequest); ok {
				digests = append(digests, write.GetExpected())
			}
		}
		uploads[each.name] = strings.Join(digests, "\n")
	}
	return uploads
}

// wantNothingLeftBehind looks for pull pods, leases, and the layer of buildWithWrongDiffID.
func (c *cluster) wantNothingLeftBehind(t *testing.T) {
	t.Helper()
	for _, pod := range c.Pods() {
		t.Errorf("the pod %s is left", pod.Name)
	}
	for _, each := range c.nodes {
		leases, err := each.Leases(t.Context())
		check(t, err)
		for _, lease := range leases {
			t.Errorf("on %s, the lease %s is left", each.name, lease.ID)
		}
		if each.hasLayer(t, "delivered") {
			t.Errorf("on %s, the layer of a failed load is left", each.name)
		}
	}
}

func (n node) hasLayer(t *testing.T, content string) bool {
	t.Helper()
	blobs, err := n.Blobs(t.Context())
	check(t, err)
	for _, blob := range blobs {
		if blob.Digest == layerDigest(content) {
			return true
		}
	}
	return false
}

// The registry stores layers without unpacking them, so only the nodes' pulls can show this fault.
// The tag in the registry has moved by then. The content reference of the last good image still works.
func TestRegistryRouteReportsAnImageThatNodesCannotUnpack(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaRegistry, "node-a")
	good := c.mustLoad(t, build("one"), loaders.Loaded, 2)

	c.mustFail(t, buildWithWrongDiffID(), "wrong diff id")
	c.wantOutput(t, string(good.Ref), "one")
	c.wantNothingLeftBehind(t)
}

func TestRegistryRouteKeepsTheTagWhenAnUploadIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaRegistry, "node-a")
	c.mustLoad(t, build("one"), loaders.Loaded, 2)
	c.Registry.Refuse(func(r *http.Request) bool { return r.URL.Query().Get("digest") == layerDigest("two").String() })

	c.mustFail(t, build("two"), c.Registry.Host)
	c.wantOutput(t, c.podImage(), "one")
}

func TestImageKeepsItsNameInTheReportIfTheRegistryIsDown(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaRegistry, "node-a")
	options := c.options()
	options.Registry.Push = "127.0.0.1:1"
	report, err := c.load(t, build("one"), options)
	if err == nil || report.Name.Short() != appName || report.Source != "" {
		t.Errorf("got %+v and the error %v, want a failure under the image's own name", report, err)
	}
}

func TestEachDryRunThroughARegistryReportsTheSame(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaRegistry, "node-a")
	options := c.options()
	options.DryRun = true
	loader := c.connect(t, options)
	for run := range 2 {
		report, err := loader.Load(t.Context(), open(t, build("one")))
		check(t, err)
		if got := report.Images[0].Nodes[0]; got.BytesToSend == 0 {
			t.Errorf("run %d would send nothing: %+v", run+1, got)
		}
	}
}
