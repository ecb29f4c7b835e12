package loaders

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

func mustLoad(t *testing.T, loader *Loader, images []*image.Image) *Report {
	t.Helper()
	report, err := loader.Load(t.Context(), images)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestLayerLostAfterTheProbeIsSentAgain(t *testing.T) {
	runtime := newFakeRuntime()
	loader := fakeLoader(runtime)
	mustLoad(t, loader, app(t, "base", "old"))
	runtime.received, runtime.beforeImport = 0, func(context.Context) error {
		clear(runtime.Chains)
		return nil
	}
	outcome := mustLoad(t, loader, app(t, "base", "new")).Images[0].Nodes[0]
	if outcome.Status != Loaded || runtime.received != 3 || outcome.LayersSent != 3 {
		t.Errorf("the node got %d layers and reports %+v; want one, then both", runtime.received, outcome)
	}
}

func TestFailedImportLeavesTheNodeAsItWas(t *testing.T) {
	good, bad := newFakeRuntime(), newFakeRuntime()
	loader := fakeLoader(good, bad)
	mustLoad(t, loader, app(t, "base", "old"))
	before := maps.Clone(bad.Names)
	bad.beforeImport = func(context.Context) error { return errors.New("disk on fire") }
	report, err := loader.Load(t.Context(), app(t, "base", "new"))
	if err == nil || err.Error() != "load app:dev on b: disk on fire" || report.Images[0].Nodes[0].Status != Loaded {
		t.Errorf("got %v and %+v", err, report.Images)
	}
	if !maps.Equal(bad.Names, before) {
		t.Errorf("the failed node has %v, want %v", bad.Names, before)
	}
}

func TestListedButBrokenImageIsNotPresent(t *testing.T) {
	runtime := newFakeRuntime()
	loader := fakeLoader(runtime)
	mustLoad(t, loader, app(t, "base"))
	clear(runtime.Chains)
	if outcome := mustLoad(t, loader, app(t, "base")).Images[0].Nodes[0]; outcome.Status != Loaded || outcome.LayersSent != 1 {
		t.Errorf("got %+v", outcome)
	}
}

func TestLoadThatLosesItsNameGivesItsReference(t *testing.T) {
	runtime := newFakeRuntime()
	runtime.afterName = func() { runtime.Names[appName] = "sha256:rival" }
	images := app(t, "base")
	report, err := fakeLoader(runtime).Load(t.Context(), images)
	if problem.CodeOf(err) != problem.NameTaken || !strings.Contains(err.Error(), string(images[0].Ref())) || !report.Images[0].Nodes[0].RefUsable {
		t.Errorf("got %v and %+v", err, report.Images)
	}
}

func TestNameThatCRINeverListsIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := newFakeRuntime()
		runtime.afterName = func() { delete(runtime.Names, appName) }
		if _, err := fakeLoader(runtime).Load(t.Context(), app(t, "base")); err == nil || !strings.Contains(err.Error(), "CRI does not list it") {
			t.Errorf("got %v", err)
		}
	})
}

func TestFrozenNodeEndsWithAMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		frozen := newFakeRuntime()
		frozen.beforeImport = func(ctx context.Context) error {
			<-ctx.Done()
			return context.Cause(ctx)
		}
		report, err := fakeLoader(frozen, newFakeRuntime()).Load(t.Context(), app(t, "base"))
		if problem.CodeOf(err) != problem.Stalled || report.Images[0].Nodes[1].Status != Loaded {
			t.Errorf("got %v and %+v", err, report.Images)
		}
	})
}

func TestOptionsThatCannotWorkAreWrongUsage(t *testing.T) {
	for flag, options := range map[string]Options{"--stall-timeout": {StallTimeout: -time.Second}, "--pin": {Via: detect.ViaRegistry, Pin: true}} {
		if _, err := Connect(t.Context(), &detect.Cluster{}, options); problem.CodeOf(err) != problem.Usage || !strings.Contains(err.Error(), flag) {
			t.Errorf("for %s, got %v", flag, err)
		}
	}
}
