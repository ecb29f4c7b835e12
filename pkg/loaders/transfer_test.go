package loaders

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/image"
)

func TestLayerLostAfterTheProbeIsSentAgain(t *testing.T) {
	node := newFakeStore()
	loader := loaderOf(t, node)
	mustSend(t, loader, app(t, "base", "old"))
	node.received = 0
	node.beforeUnpack = func(context.Context, store.Batch) error {
		clear(node.state.Chains)
		return nil
	}
	report := mustSend(t, loader, app(t, "base", "new")).report
	if report.Status != Loaded || node.received != 3 || report.LayersSent != 3 {
		t.Errorf("the node got %d layers and reports %+v; want one, then both", node.received, report)
	}
}

func TestFailedImportLeavesTheNodeAsItWas(t *testing.T) {
	good, bad := newFakeStore(), newFakeStore()
	loader := loaderOf(t, good, bad)
	mustSend(t, loader, app(t, "base", "old"))
	before := maps.Clone(bad.state.Names)
	bad.beforeUnpack = func(context.Context, store.Batch) error { return errors.New("disk on fire") }
	targets := send(t, loader, app(t, "base", "new"))
	if targets[0].report.Status != Loaded || fmt.Sprint(targets[1].err) != "disk on fire" {
		t.Errorf("got %+v and %+v", targets[0].report, targets[1].report)
	}
	if !maps.Equal(bad.state.Names, before) {
		t.Errorf("the failed node has %v, want %v", bad.state.Names, before)
	}
}

func TestListedButBrokenImageIsNotPresent(t *testing.T) {
	node := newFakeStore()
	loader := loaderOf(t, node)
	mustSend(t, loader, app(t, "base"))
	clear(node.state.Chains)
	report := mustSend(t, loader, app(t, "base")).report
	if report.Status != Loaded || report.LayersSent != 1 {
		t.Errorf("got %+v", report)
	}
}

func TestLoadThatLosesItsNameGivesItsReference(t *testing.T) {
	node := newFakeStore()
	node.afterTag = func() { node.state.Names[appName] = "sha256:rival" }
	source := app(t, "base")
	got := send(t, loaderOf(t, node), source)[0]
	namesRef := strings.Contains(fmt.Sprint(got.err), string(source.Ref()))
	if problem.CodeOf(got.err) != problem.NameTaken || !namesRef || !got.report.RefUsable {
		t.Errorf("got %+v", got.report)
	}
}

func TestNameThatCRINeverListsIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := newFakeStore()
		node.afterTag = func() { delete(node.state.Names, appName) }
		got := send(t, loaderOf(t, node), app(t, "base"))[0]
		if got.report.Status != Failed || !strings.Contains(got.err.Error(), "CRI does not list it") {
			t.Errorf("got %+v, %v", got.report, got.err)
		}
	})
}

func TestFrozenNodeEndsWithAMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		frozen := newFakeStore()
		frozen.beforeUnpack = func(ctx context.Context, _ store.Batch) error {
			<-ctx.Done()
			return context.Cause(ctx)
		}
		targets := send(t, loaderOf(t, frozen, newFakeStore()), app(t, "base"))
		if problem.CodeOf(targets[0].err) != problem.Stalled || targets[1].report.Status != Loaded {
			t.Errorf("got %+v and %+v", targets[0].report, targets[1].report)
		}
	})
}

// While one image is being unpacked, a second with other layers is loaded, and a third on the same base waits.
func TestOverlappingLoadsWaitOnlyForWhatTheyShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := newFakeStore()
		resume := make(chan struct{})
		node.beforeUnpack = func(_ context.Context, batch store.Batch) error {
			if batch.Images[0].Name == appName {
				<-resume
			}
			return nil
		}
		loader := loaderOf(t, node)
		var loading sync.WaitGroup
		start := func(source *image.Image) *target {
			started := newTarget(loader.cluster.Nodes[0], source, 0, nil)
			loading.Go(func() { loader.transfer(t.Context(), []*target{started}) })
			synctest.Wait()
			return started
		}
		slow := start(app(t, "base", "app"))
		unrelated := start(imageNamed(t, "r.io/db:dev", "db"))
		sibling := start(imageNamed(t, "r.io/worker:dev", "base", "worker"))
		if !unrelated.hasSucceeded() || sibling.isDone() {
			t.Errorf("meanwhile, the others have %+v and %+v", unrelated.report, sibling.report)
		}
		close(resume)
		loading.Wait()
		if !slow.hasSucceeded() || !sibling.hasSucceeded() || node.received != 4 {
			t.Errorf("the node got %d layers, want 4, for %+v and %+v", node.received, slow.report, sibling.report)
		}
	})
}

func TestPlanFromBeforeAnotherLoadEndedIsMadeAgain(t *testing.T) {
	var node claims
	first, _ := node.take([]write{"base"}, node.currentVersion())
	probedAt := node.currentVersion()
	first.release()
	if second, retry := node.take([]write{"base"}, probedAt); second != nil || retry == nil {
		t.Error("the base would be sent twice")
	}
}
