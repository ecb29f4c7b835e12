package contract

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
)

func TestFirstEditIsADeltaAndKeepsTheImageID(t *testing.T) {
	t.Parallel()
	onEachNodeRoute(t, func(t *testing.T, via detect.Via) { //nolint:thelper // It is the test itself.
		c, app := startCluster(t, via, "node-a", "node-b"), newLargeApp()
		first := c.mustLoadDeltas(t, app.build("one"), 0, 2)

		second := c.mustLoadDeltas(t, app.build("two"), 1, 0)
		for _, each := range second.Nodes {
			if each.FilesPatched != 1 || each.LayersPresent != 1 || each.BytesSent > 1000 || each.BytesSent == 0 {
				t.Errorf("got %+v, want one file in a few bytes", each)
			}
		}
		c.collectGarbage(t)
		id, _, err := c.nodes[0].ReadFile(t.Context(), app.name, "dependencies")
		if want := open(t, app.build("two"))[0].ID(); err != nil || id != want {
			t.Errorf("got the ID %s and the error %v, want %s", id, err, want)
		}
		c.wantOutput(t, app.name, "two")
		c.wantOutput(t, string(first.Ref), "one")
		c.mustLoad(t, app.build("two"), loaders.Present, 0)
		c.wantNothingLeftBehind(t)
	})
}

func TestDeltasDoNotPileUp(t *testing.T) {
	t.Parallel()
	c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
	c.mustLoadDeltas(t, app.build("whole"), 0, 2)
	for edit := range 8 {
		c.mustLoadDeltas(t, app.build(fmt.Sprint(edit)), 1, 0)
	}
	whole, last := chainOf(app.layers("whole")), chainOf(app.layers("7"))
	if parent := c.nodes[0].parents(t)[last]; parent != whole {
		t.Errorf("the last delta lies on %s, want the whole layer %s", parent, whole)
	}

	c.onOneConnection(t, "prune")
	if parents := c.nodes[0].parents(t); len(parents) != 3 {
		t.Errorf("after a prune the snapshots are %v, want the base, the whole layer and the last delta", parents)
	}
	c.wantOutput(t, app.name, "7")
	t.Log("the pruned build's layer is still a base")
	c.mustLoadDeltas(t, app.build("after the prune"), 1, 0)

	c.mustLoad(t, app.of(imagetest.Layer("another image")), loaders.Loaded, 1)
	c.onOneConnection(t, "prune")
	if parents := c.nodes[0].parents(t); len(parents) != 1 {
		t.Errorf("the snapshots are %v, want only that of the other image", parents)
	}
}

func TestDeltaThatHasGrownGivesWayToANewBase(t *testing.T) {
	t.Parallel()
	c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
	c.mustLoadDeltas(t, app.build("one"), 0, 2)

	app.dependencies["added"] = make([]byte, dependenciesSize/3)
	c.mustSendWhole(t, app.build("two"), "too much of it has changed")
	c.mustLoadDeltas(t, app.build("three"), 1, 0)
	c.wantOutput(t, app.name, "three")
}

func TestLayerThatIsRenewedInEveryBuildIsNotListedUntilThatEnds(t *testing.T) {
	t.Parallel()
	c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
	builtAt := func(second int64, message string) imagetest.Files {
		return app.of(renewedLayer(t, app, time.Unix(second, 0), message))
	}
	c.mustLoadDeltas(t, builtAt(1, "one"), 0, 1)

	t.Log("one renewal gives a new base")
	c.mustSendWhole(t, builtAt(2, "one"), "all of its files seem to have changed")
	c.mustLoadDeltas(t, builtAt(2, "two"), 1, 0)

	for second := int64(3); second < 5; second++ {
		c.mustSendWhole(t, builtAt(second, "two"), "change in every build")
		if _, err := os.Stat(listOf(t, renewedLayer(t, app, time.Unix(second, 0), "two"))); err == nil {
			t.Error("the layer was listed")
		}
	}

	t.Log("the renewals end")
	c.mustSendWhole(t, builtAt(4, "three"), "all of its files seem to have changed")
	c.mustLoadDeltas(t, builtAt(4, "four"), 1, 0)
	c.wantOutput(t, app.name, "four")
}

func TestChangedLayersBelowOthersAreDeltas(t *testing.T) {
	t.Parallel()
	c, app, upper := startCluster(t, detect.ViaVM, "node-a"), newLargeApp(), newLargeApp()
	unchanged := imagetest.Files{"settings": nil}.Tar()
	upper.dependencies["style"] = []byte("plain")
	c.mustLoadDeltas(t, app.build("one", upper.dependencies.Tar(), unchanged), 0, 4)

	t.Log("below an unchanged large layer and a small one, whose blob the node has")
	c.mustLoadDeltas(t, app.build("two", upper.dependencies.Tar(), unchanged), 2, 0)
	c.collectGarbage(t)
	c.wantOutput(t, app.name, "two")

	t.Log("both large layers change")
	upper.dependencies["script"] = nil
	assets := upper.dependencies.Tar()
	c.mustLoadDeltas(t, app.build("three", assets, unchanged), 2, 0)
	c.onOneConnection(t, "prune")
	c.collectGarbage(t)
	c.wantOutput(t, app.name, "three")
	if _, _, err := c.nodes[0].ReadFile(t.Context(), app.name, "script"); err != nil {
		t.Error("the added file is missing:", err)
	}
	c.mustLoad(t, app.build("three", assets, unchanged), loaders.Present, 0)
}

func TestRemovedFileLeavesTheNodeWithAPrune(t *testing.T) {
	t.Parallel()
	c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
	app.dependencies[".env"] = []byte("a secret")
	withSecret := chainOf(app.layers("one"))
	c.mustLoadDeltas(t, app.build("one"), 0, 2)

	delete(app.dependencies, ".env")
	c.mustSendWhole(t, app.build("one"), `".env" has been removed`)
	c.mustLoadDeltas(t, app.build("two"), 1, 0)
	c.onOneConnection(t, "prune")
	if _, isKept := c.nodes[0].parents(t)[withSecret]; isKept {
		t.Error("the snapshot with the secret is still on the node")
	}
	c.wantOutput(t, app.name, "two")
}

func TestOneOffTagsShareTheirBases(t *testing.T) {
	t.Parallel()
	c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
	repository := strings.TrimSuffix(app.name, ":dev")
	app.name = repository + ":" + strings.Repeat("a", 64)
	c.mustLoadDeltas(t, app.build("one"), 0, 2)

	app.name = repository + ":tilt-0123456789abcdef"
	c.mustLoadDeltas(t, app.build("two"), 1, 0)
	c.wantOutput(t, app.name, "two")
}

func TestTwoProgramsOfOneRepositoryKeepTheirBases(t *testing.T) {
	t.Parallel()
	c, api, worker := startCluster(t, detect.ViaVM, "node-a"), newLargeApp(), newLargeApp()
	worker.name = api.name + "-worker"
	c.mustLoadDeltas(t, api.build("one"), 0, 2)
	c.mustLoadDeltas(t, worker.build("one"), 0, 1)

	c.mustLoadDeltas(t, api.build("two"), 1, 0)
	c.mustLoadDeltas(t, worker.build("two"), 1, 0)
}

func TestLayerBelowOneWithNoFolderEntriesIsADelta(t *testing.T) {
	t.Parallel()
	c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
	above := imagetest.Files{"static/js/main.js": nil}.Tar()
	c.mustLoadDeltas(t, app.build("one", above), 0, 3)

	c.mustLoadDeltas(t, app.build("two", above), 1, 0)
	c.wantOutput(t, app.name, "two")
}

func TestEachNodeGetsWhatItCanUse(t *testing.T) {
	t.Parallel()
	c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
	c.mustLoadDeltas(t, app.build("one"), 0, 2)

	c.addNode(t, "node-b")
	report, err := c.load(t, app.build("two"), c.options())
	check(t, err)
	if old, added := report.Nodes[0], report.Nodes[1]; old.LayersPatched != 1 || added.LayersSent != 2 {
		t.Errorf("got %+v, want a delta for the first node and whole layers for the second", report.Nodes)
	}
	t.Log("the nodes now have different bases")
	c.mustLoadDeltas(t, app.build("three"), 1, 0)
	c.wantOutput(t, app.name, "three")
	for i, base := range []string{"one", "two"} {
		if c.nodes[i].parents(t)[chainOf(app.layers("three"))] != chainOf(app.layers(base)) {
			t.Errorf("on %s, the delta does not lie on %q, which that node got whole", c.nodes[i].name, base)
		}
	}
}

func TestDryRunReportsTheSizeOfTheDelta(t *testing.T) {
	t.Parallel()
	c, app := startCluster(t, detect.ViaVM, "node-a"), newLargeApp()
	_, err := c.load(t, app.build("one"), loaders.Options{DryRun: true})
	check(t, err)
	if _, err := os.Stat(listOf(t, app.layer("one"))); err == nil {
		t.Error("a dry run wrote to the index")
	}
	c.mustLoadDeltas(t, app.build("one"), 0, 2)
	c.nodes[0].TakeCalls()

	planned, err := c.load(t, app.build("two"), loaders.Options{DryRun: true})
	check(t, err)
	c.wantNoWrites(t)
	sent := c.mustLoadDeltas(t, app.build("two"), 1, 0)
	if planned.Nodes[0].BytesToSend != sent.Nodes[0].BytesSent {
		t.Errorf("the dry run told %+v, and the load %+v", planned.Nodes[0], sent.Nodes[0])
	}
}
