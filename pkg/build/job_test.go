package build

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/devload/devload/pkg/build/patchbuild"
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
