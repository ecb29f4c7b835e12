package transfer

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
	"github.com/devload/devload/pkg/loaders/target"
)

func TestLayerLostAfterTheProbeIsSentAgain(t *testing.T) {
	node := newFakeStore()
	sender := senderTo(t, node)
	mustSend(t, sender, app(t, "base", "old"))
	node.received = 0
	node.beforeUnpack = func(context.Context, store.Batch) error {
		clear(node.state.Chains)
		return nil
	}
	outcome := mustSend(t, sender, app(t, "base", "new")).Outcome
	if outcome.Status != target.Loaded || node.received != 3 || outcome.LayersSent != 3 {
		t.Errorf("the node got %d layers and reports %+v; want one, then both", node.received, outcome)
	}
}

func TestFailedImportLeavesTheNodeAsItWas(t *testing.T) {
	good, bad := newFakeStore(), newFakeStore()
	sender := senderTo(t, good, bad)
	mustSend(t, sender, app(t, "base", "old"))
	before := maps.Clone(bad.state.Names)
	bad.beforeUnpack = func(context.Context, store.Batch) error { return errors.New("disk on fire") }
	targets := send(t, sender, app(t, "base", "new"))
	if targets[0].Outcome.Status != target.Loaded || fmt.Sprint(targets[1].Err) != "disk on fire" {
		t.Errorf("got %+v and %+v", targets[0].Outcome, targets[1].Outcome)
	}
	if !maps.Equal(bad.state.Names, before) {
		t.Errorf("the failed node has %v, want %v", bad.state.Names, before)
	}
}

func TestListedButBrokenImageIsNotPresent(t *testing.T) {
	node := newFakeStore()
	sender := senderTo(t, node)
	mustSend(t, sender, app(t, "base"))
	clear(node.state.Chains)
	outcome := mustSend(t, sender, app(t, "base")).Outcome
	if outcome.Status != target.Loaded || outcome.LayersSent != 1 {
		t.Errorf("got %+v", outcome)
	}
}

func TestLoadThatLosesItsNameGivesItsReference(t *testing.T) {
	node := newFakeStore()
	node.afterTag = func() { node.state.Names[appName] = "sha256:rival" }
	source := app(t, "base")
	got := send(t, senderTo(t, node), source)[0]
	namesRef := strings.Contains(fmt.Sprint(got.Err), string(source.Ref()))
	if problem.CodeOf(got.Err) != problem.NameTaken || !namesRef || !got.Outcome.RefUsable {
		t.Errorf("got %+v", got.Outcome)
	}
}

func TestNameThatCRINeverListsIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := newFakeStore()
		node.afterTag = func() { delete(node.state.Names, appName) }
		got := send(t, senderTo(t, node), app(t, "base"))[0]
		if got.Outcome.Status != target.Failed || !strings.Contains(got.Err.Error(), "CRI does not list it") {
			t.Errorf("got %+v, %v", got.Outcome, got.Err)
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
		targets := send(t, senderTo(t, frozen, newFakeStore()), app(t, "base"))
		if problem.CodeOf(targets[0].Err) != problem.Stalled || targets[1].Outcome.Status != target.Loaded {
			t.Errorf("got %+v and %+v", targets[0].Outcome, targets[1].Outcome)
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
		sender := senderTo(t, node)
		var loading sync.WaitGroup
		start := func(source *image.Image) *target.Target {
			started := target.New(sender.cluster.Nodes[0], source, 0, nil)
			loading.Go(func() { sender.Send(t.Context(), []*target.Target{started}) })
			synctest.Wait()
			return started
		}
		slow := start(app(t, "base", "app"))
		unrelated := start(imageNamed(t, "r.io/db:dev", "db"))
		sibling := start(imageNamed(t, "r.io/worker:dev", "base", "worker"))
		if !unrelated.HasSucceeded() || sibling.IsDone() {
			t.Errorf("meanwhile, the others have %+v and %+v", unrelated.Outcome, sibling.Outcome)
		}
		close(resume)
		loading.Wait()
		if !slow.HasSucceeded() || !sibling.HasSucceeded() || node.received != 4 {
			t.Errorf("the node got %d layers, want 4, for %+v and %+v", node.received, slow.Outcome, sibling.Outcome)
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
