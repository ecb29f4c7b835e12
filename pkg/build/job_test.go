package build

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/image"
)

// patcher offers a patch build, as a Dockerfile does. Its whole build takes a minute.
type patcher struct{}

func (patcher) Inputs(context.Context, bool) Inputs { return Inputs{} }

func (patcher) Build(_ context.Context, request Request) (Result, error) {
	patch := &patchbuild.Patch{Name: request.Name}
	refusal := request.job.offer(patch)
	if refusal == nil {
		return Result{Patch: patch}, nil
	}
	time.Sleep(time.Minute)
	return Result{Source: image.Source{From: refusal.Error()}}, nil
}

func TestACallerActsOnEachStepOfEachImageAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w workshop
		start := time.Now()
		targets := []Target{{Name: "refused:dev", Builder: patcher{}}, w.target("plain:dev")}
		batch, err := Start(t.Context(), targets, Options{})
		if err != nil {
			t.Fatal(err)
		}
		refused, plain := batch.Jobs[0], batch.Jobs[1]
		if patch := refused.Patch(); patch == nil || time.Since(start) != 0 {
			t.Errorf("got the patch build %+v after %s", patch, time.Since(start))
		}
		if patch := plain.Patch(); patch != nil {
			t.Errorf("a builder without patch builds gave %+v", patch)
		}
		if _, err := plain.Finish(nil); err != nil || time.Since(start) != time.Second {
			t.Errorf("the other image took %s, with %v", time.Since(start), err)
		}
		result, err := refused.Finish(errors.New("not now"))
		if err != nil || result.Patch != nil || result.Source.From != "not now" {
			t.Errorf("after a refusal, got %+v and %v", result, err)
		}
		if results, err := batch.Wait(t.Context()); len(results) != 2 || err != nil {
			t.Errorf("got %+v and %v", results, err)
		}
	})
}

func TestRunAcceptsAPatchBuildThatAnEarlierTargetNeeds(t *testing.T) {
	var w workshop
	err := runInBubble(t, Options{}, w.target("child:dev", "base:dev"), Target{Name: "base:dev", Builder: patcher{}})
	if err != nil || len(w.built) != 1 {
		t.Errorf("built %q, %v", w.built, err)
	}
}

func TestEveryJobEndsAfterAFailureOrACancellation(t *testing.T) {
	for _, cancelAfter := range []time.Duration{0, time.Second / 2, 30 * time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), cancelAfter)
			defer cancel()
			var w workshop
			batch, err := Start(ctx, []Target{
				w.target("skipped:dev", "broken:dev"),
				w.target("broken:dev"),
				w.target("child:dev", "base:dev"),
				{Name: "base:dev", Builder: patcher{}},
			}, Options{Jobs: 1})
			if err != nil {
				t.Fatal(err)
			}
			var following sync.WaitGroup
			for _, each := range batch.Jobs {
				following.Go(func() {
					each.Patch()
					_, _ = each.Finish(errors.New("not now")) // Wait reports the failures.
				})
			}
			following.Wait() // The bubble fails the test if this can never return.
			if _, err := batch.Wait(ctx); err == nil {
				t.Errorf("with a cancellation after %s, the failure is lost", cancelAfter)
			}
		})
	}
}

// clientSpy notes the clients that each of its methods is given.
type clientSpy struct{ inNeeds, inBuild, inSources *clients.Clients }

func (*clientSpy) Inputs(context.Context, bool) Inputs { return Inputs{} }

func (c *clientSpy) Needs(_ context.Context, options Options) []Need {
	c.inNeeds = options.Clients
	return nil
}

func (c *clientSpy) Build(_ context.Context, request Request) (Result, error) {
	c.inBuild, c.inSources = request.Options.Clients, request.Options.Sources.Clients
	return Result{}, nil
}

func TestBuildersGetTheCallersClients(t *testing.T) {
	own := clients.New(clients.Target{})
	defer own.Close()
	for _, options := range []Options{{Clients: own}, {Sources: image.Options{Clients: own}}} {
		var got clientSpy
		if _, err := Run(t.Context(), []Target{{Name: "app:dev", Builder: &got}}, options); err != nil {
			t.Fatal(err)
		}
		if got != (clientSpy{own, own, own}) {
			t.Errorf("the builder got %+v, want %p throughout", got, own)
		}
	}
}
