package contract

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	diffapi "github.com/containerd/containerd/api/services/diff/v1"

	"github.com/devload/devload/internal/testkit/containerdtest"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
	"github.com/devload/devload/pkg/loaders/access"
)

func TestLoadsOfDifferentImagesDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	onEachNodeRoute(t, func(t *testing.T, via detect.Via) { //nolint:thelper // It is the test itself.
		c := startCluster(t, via, "node-a")
		held, release := holdUnpacking(c.nodes[0], "slow")
		defer release()
		loader := c.connect(t, c.options())

		slow := loadInBackground(t, loader, open(t, imagetest.Archive("slow:dev", "slow")))
		await(t, held, "the slow image to reach the node")
		quick := loadInBackground(t, loader, open(t, imagetest.Archive("quick:dev", "quick")))
		check(t, await(t, quick, "the quick load, while the slow one is unpacking"))
		c.wantOutput(t, "quick:dev", "quick")

		// The end of the quick load must not have released what the slow load has written.
		c.collectGarbage(t)
		release()
		check(t, await(t, slow, "the slow load"))
		c.wantOutput(t, "slow:dev", "slow")
		uploads := c.takeUploads()["node-a"]
		slowWrites := strings.Count(uploads, layerDigest("slow").String())
		quickWrites := strings.Count(uploads, layerDigest("quick").String())
		if slowWrites > quickWrites {
			t.Error("the slow image's layer was sent again")
		}
		c.wantNothingLeftBehind(t)
	})
}

// The second load finds its image present on one node, where the first load is about to give the name to another image.
func TestOverlappingLoadsOfOneNameLeaveTheLastOnEveryNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaLocal, "node-a", "node-b")
	options := loaders.Options{Options: access.Options{Nodes: []string{"node-a"}}}
	_, err := loaders.Load(t.Context(), c.detected, open(t, build("last")), options)
	check(t, err)
	heldOnA, releaseA := holdUnpacking(c.nodes[0], "first")
	defer releaseA()
	heldOnB, releaseB := holdUnpacking(c.nodes[1], "first")
	defer releaseB()
	loader := c.connect(t, c.options())

	first := loadInBackground(t, loader, open(t, build("first")))
	await(t, heldOnA, "the first load to reach node-a")
	await(t, heldOnB, "the first load to reach node-b")
	last := loadInBackground(t, loader, open(t, build("last")))
	time.Sleep(300 * time.Millisecond) // A load that does not wait for its turn probes the nodes meanwhile.
	releaseA()
	releaseB()
	check(t, await(t, first, "the first load"))
	check(t, await(t, last, "the last load"))
	c.wantOutput(t, appName, "last")
}

// holdUnpacking makes the unpacking of a layer wait for release. It closes held when that wait begins.
func holdUnpacking(n node, layer string) (held <-chan struct{}, release func()) {
	reached := make(chan struct{})
	released := make(chan struct{})
	noteReached := sync.OnceFunc(func() { close(reached) })
	n.SetHook(func(_ context.Context, call containerdtest.Call) error {
		apply, _ := call.Request.(*diffapi.ApplyRequest)
		if apply.GetDiff().GetDigest() == layerDigest(layer).String() {
			noteReached()
			<-released
		}
		return nil
	})
	return reached, sync.OnceFunc(func() { close(released) })
}

func loadInBackground(t *testing.T, loader *loaders.Loader, images []*image.Image) <-chan error {
	t.Helper()
	ended := make(chan error, 1)
	var loading sync.WaitGroup
	loading.Go(func() {
		_, err := loader.Load(t.Context(), images)
		ended <- err
	})
	t.Cleanup(loading.Wait)
	return ended
}

func await[Value any](t *testing.T, values <-chan Value, what string) Value {
	t.Helper()
	var value Value
	select {
	case value = <-values:
	case <-time.After(20 * time.Second):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}
