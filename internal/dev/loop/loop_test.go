package loop

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
)

func wantEqual[Value comparable](t *testing.T, what string, got, want Value) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func (w *world) builds(name string) (count int) {
	w.locked(func() { count = w.services[name].builds })
	return count
}

func (w *world) runs(name, text string) (does bool) {
	w.locked(func() { does = strings.Contains(w.services[name].running, text) })
	return does
}

// keepWriting changes a file at this pace until the test ends.
func (w *world) keepWriting(file string, pause time.Duration) {
	go func() {
		for line := 0; w.ctx.Err() == nil; line++ {
			w.save(file, fmt.Sprint("line", line))
			select {
			case <-time.After(pause):
			case <-w.ctx.Done():
			}
		}
	}()
}

func TestSlowBuildHoldsUpNoOtherImage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"slow": taking(time.Minute), "fast": quick()}).start().settle()
		w.save("/slow/main", "second")
		time.Sleep(time.Second)
		w.save("/fast/main", "second")
		w.settle()
		rounds := w.heard(event.RoundEnded, "fast")
		wantEqual(t, "the time from the save", rounds[1].Duration, quietTime+1300*time.Millisecond)
		wantEqual(t, "the slow image's builds", w.builds("slow"), 2)
	})
}

func TestFailureShowsWhileAnotherImageBuilds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"slow": taking(time.Minute), "fast": quick()})
		w.save("/fast/main", syntaxError)
		w.start()
		time.Sleep(time.Second)
		wantEqual(t, "the failures", len(w.heard(event.Failed, "fast")), 1)
		wantEqual(t, "the row", w.row("fast").Text, "fast has a syntax error")
		wantEqual(t, "the builds after a failure", w.settle().builds("fast"), 1)
	})
}

func TestImageWaitsForAPlaceAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"a": taking(time.Minute), "b": taking(time.Minute)})
		w.jobs = 1
		w.start()
		time.Sleep(time.Second)
		if rows := w.row("a").Text + w.row("b").Text; !strings.Contains(rows, "--jobs") {
			t.Errorf("the rows say %q", rows)
		}
		w.settle().wantPodsOnDisk("at the end")
	})
}

func TestBurstIsOneBuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": quick()}).start().settle()
		for number := range 10 {
			w.save(fmt.Sprint("/app/file", number), "text")
			time.Sleep(quietTime / 2)
		}
		wantEqual(t, "the builds", w.settle().builds("app"), 2)
	})
}

func TestNewerSaveCancelsABuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": taking(time.Minute)}).start().settle()
		w.save("/app/main", "second")
		time.Sleep(30 * time.Second)
		w.save("/app/main", "third")
		time.Sleep(62 * time.Second)
		wantEqual(t, "whether the pod has the last save", w.runs("app", "third"), true)
		wantEqual(t, "the rounds", len(w.settle().heard(event.RoundEnded, "app")), 2)
	})
}

func TestBaseIsBuiltOnceForItsChildren(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := taking(time.Minute)
		base.isOnlyBase = true
		w := newWorld(t, map[string]*service{"base": base, "a": quick(), "b": quick()})
		w.save("/a/from", "base")
		w.save("/b/from", "base")
		w.start().settle()
		w.save("/a/main", "second")
		w.settle().save("/base/main", "second")
		time.Sleep(time.Second)
		wantEqual(t, "the row", w.row("a").Text, "waits for base:dev")
		w.settle().wantPodsOnDisk("at the end")
		wantEqual(t, "the base's builds", w.builds("base"), 2)
		wantEqual(t, "the base's loads", len(base.onNodes), 0)
	})
}

func TestLoadIsTriedAgainWithoutAnotherBuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": quick()}).start().settle()
		w.locked(func() { w.outageEnds = time.Now().Add(40 * time.Second) })
		w.save("/app/main", "second")
		time.Sleep(20 * time.Second)
		wantEqual(t, "the row", w.row("app").State, event.StateFailed)
		if _, err := w.loop.Wait(w.ctx, nil); err != nil {
			t.Error(err)
		}
		w.wantPodsOnDisk("after the outage")
		wantEqual(t, "the builds", w.builds("app"), 2)
		wantEqual(t, "the failures shown", len(w.heard(event.Failed, "app")), 1)

		w.locked(func() { w.outageEnds = time.Now().Add(time.Hour) })
		w.save("/app/main", "third")
		if _, err := w.loop.Wait(w.ctx, nil); err == nil || !strings.Contains(err.Error(), "does not answer") {
			t.Errorf("a wait during a long outage ended with %v", err)
		}
	})
}

func TestRoundIsNotReadyIfNewerFilesWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": taking(10 * time.Second)}).start()
		time.Sleep(10500 * time.Millisecond) // The pod is starting.
		w.save("/app/main", "second")
		rounds := w.settle().heard(event.RoundEnded, "app")
		wantEqual(t, "the rounds", fmt.Sprint(rounds[0].State, " ", rounds[1].State), "queued ready")
	})
}

func TestLookAfterABuildFindsALostEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": quick()}).start().settle()
		w.saveUnnoticed("/app/new", "text")
		w.save("/app/main", "second")
		w.settle().wantPodsOnDisk("at the end")
	})
}

func TestRestlessFileStarvesNothingAndIsNamed(t *testing.T) {
	for _, pause := range []time.Duration{10 * time.Millisecond, time.Second, 2500 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			base, app := taking(3*time.Second), taking(8*time.Second)
			base.startTime, app.startTime = 20*time.Second, 20*time.Second
			w := newWorld(t, map[string]*service{"base": base, "app": app})
			w.save("/app/from", "base")
			w.start().keepWriting("/base/server.log", pause)
			time.Sleep(time.Minute)
			w.save("/base/main", "second")
			limited, cancel := context.WithTimeout(w.ctx, 2*time.Minute)
			defer cancel()
			if _, err := w.loop.Wait(limited, nil); err != nil {
				t.Errorf("with a line every %s: %v", pause, err)
			}
			wantEqual(t, "whether the pods have the save", w.runs("app", "second") && w.runs("base", "second"), true)
			notes := w.heard(event.Note, "base")
			if len(notes) != 1 || !strings.Contains(notes[0].Text, "server.log keeps changing") {
				t.Errorf("the notes are %v", notes)
			}
		})
	}
}

func TestFileThatChangesNowAndThenCannotStarveALongBuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": taking(time.Minute)}).start()
		w.keepWriting("/app/server.log", 10*time.Second)
		time.Sleep(2 * time.Minute)
		wantEqual(t, "whether a pod runs", w.runs("app", "first"), true)
		wantEqual(t, "the notes", len(w.heard(event.Note, "app")), 1)
	})
}

func TestDeletionBringsAWholeBuildBehindThePatchBuild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": quick()}).start().settle()
		w.save("/app/main", "")
		wantEqual(t, "the builds", w.settle().builds("app"), 3)
		wantEqual(t, "the row", w.row("app").State, event.StateReady)
	})
}

func TestCommandsOutputStartsNothingButASaveDuringItDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app := taking(10 * time.Second)
		w := newWorld(t, map[string]*service{"app": app})
		app.command = func() { w.save("/app/main.o", time.Now().String()) }
		wantEqual(t, "the first builds", w.start().settle().builds("app"), 1)
		w.save("/app/main", "second")
		time.Sleep(5 * time.Second)
		w.save("/app/main", "third")
		w.settle().wantPodsOnDisk("at the end")
		wantEqual(t, "the builds", w.builds("app"), 3)
	})
}

func TestCommandsThatWriteIntoEachOthersFoldersComeToRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"a": taking(time.Second), "b": taking(5 * time.Second)})
		for name, each := range w.services {
			each.command = func() {
				w.save("/a/"+name+".o", time.Now().String())
				w.save("/b/"+name+".o", time.Now().String())
			}
		}
		w.start().settle()
		a, b := w.builds("a"), w.builds("b")
		w.save("/a/main", "second")
		w.settle().wantPodsOnDisk("at the end")
		wantEqual(t, "the builds of the saved image", w.builds("a")-a, 1)
		wantEqual(t, "the builds of the image that reads its output", w.builds("b")-b, 1)
	})
}

func TestDeployFollowsTheFirstLoadsAndEachChartEdit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow, fast := taking(time.Minute), quick()
		w := newWorld(t, map[string]*service{"slow": slow, "fast": fast, "broken": quick()}).withDeploy()
		w.save("/broken/main", syntaxError)
		w.start()
		time.Sleep(30 * time.Second)
		wantEqual(t, "the row", w.row(event.Deploy).Text, "waits for slow:dev")
		w.settle().save("/broken/main", "mended")
		w.settle().save(chartFile, "two replicas")
		if _, err := w.loop.Wait(w.ctx, nil); err != nil {
			t.Error(err)
		}
		w.wantPodsOnDisk("after the chart's edit")
		wantEqual(t, "the deploys", *w.deploys, 2)
		wantEqual(t, "the starts of a service", fast.starts, 1)
		rounds := w.settle().heard(event.RoundEnded, "fast")
		wantEqual(t, "the rounds", fmt.Sprint(len(rounds), rounds[0].State), "1ready")
	})
}

func TestFirstBuildWaitsForTheDeployButASaveDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"slow": taking(time.Minute), "fast": quick()}).withDeploy()
		w.hasCluster = true
		w.start()
		time.Sleep(10 * time.Second)
		wantEqual(t, "the row", w.row("fast").Text, waitsForDeploy)
		w.save("/fast/main", "second")
		time.Sleep(10 * time.Second)
		wantEqual(t, "whether the pod has the save", w.runs("fast", "second"), true)
	})
}

func TestFileThatOnlyABuildHasSeenLeavesTheImage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": taking(time.Minute)}).start().settle()
		w.saveUnnoticed("/app/temporary", "text")
		w.loop.Rebuild("")
		time.Sleep(time.Second)
		w.save("/app/temporary", "")
		w.settle().wantPodsOnDisk("at the end")
	})
}

func TestDeployThatWritesItsOwnFilesComesToRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": quick()}).withDeploy()
		w.onDeploy = func() { w.save(chartFile, time.Now().String()) }
		wantEqual(t, "the deploys", *w.start().settle().deploys, outputAfterRounds)
	})
}

func TestBrokenProjectKeepsItsLastGoodImages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": quick(), "other": quick()}).start().settle()
		w.save(projectFile, syntaxError)
		w.settle().save("/app/main", "second")
		w.settle().wantPodsOnDisk("while the file is broken")
		_, err := w.loop.Wait(w.ctx, nil)
		wantEqual(t, "the wait's error", problem.CodeOf(err), problem.BuildFailed)

		w.locked(func() { w.services["other"].isAbsent = true })
		w.save(projectFile, "one image")
		wantEqual(t, "the dropped image's row", w.settle().row("other").State, event.StateRemoved)
		w.save("/other/main", "second")
		wantEqual(t, "its builds", w.settle().builds("other"), 1)
		w.locked(func() { w.services["other"].isAbsent = false })
		w.save(projectFile, "two images")
		w.settle().wantPodsOnDisk("with the image back")
	})
}

func TestWaitJudgesOnlyTheNamedImages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": quick(), "other": quick()}).start().settle()
		w.saveUnnoticed("/app/main", "second")
		w.saveUnnoticed("/other/main", crash)
		images, err := w.loop.Wait(w.ctx, []string{"app"})
		if err != nil || len(images) != 1 || !strings.Contains(images[0].Ref, "second") || len(images[0].Ports) != 1 {
			t.Errorf("the wait for app gave %v and %v", images, err)
		}
		_, err = w.loop.Wait(w.ctx, nil)
		wantEqual(t, "the error of a wait for all", problem.CodeOf(err), problem.RolloutFailed)
		_, err = w.loop.Wait(w.ctx, []string{"absent"})
		wantEqual(t, "the error for another name", problem.CodeOf(err), problem.Usage)
	})
}

func TestWaitFailsIfNoPodRunsTheImage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": quick()})
		w.hasCluster = false
		_, err := w.start().loop.Wait(w.ctx, nil)
		wantEqual(t, "the error", problem.CodeOf(err), problem.NoWorkload)
		w.locked(func() { w.hasCluster = true })
		if _, err := w.loop.Wait(w.ctx, nil); err != nil {
			t.Errorf("just after an apply: %v", err)
		}
	})
}

func TestImagesThatNeedEachOtherFailUntilThatIsMended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"a": quick(), "b": quick()})
		w.save("/a/from", "b")
		w.save("/b/from", "a")
		wantEqual(t, "the row", w.start().settle().row("a").Text, "these images need each other")
		w.save("/a/from", "")
		w.settle().wantPodsOnDisk("at the end")
	})
}

func TestOrderHasTheTimeOfItsNewestSave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"slow": taking(time.Minute), "queued": quick()})
		w.jobs = 1
		w.start().settle().save("/slow/main", "second")
		for _, text := range []string{"second", "third"} {
			time.Sleep(10 * time.Second)
			w.save("/queued/main", text)
		}
		order := w.settle().services["queued"].lastOrder
		wantEqual(t, "the time between the saves", order.LastSaved.Sub(order.Saved), 10*time.Second)
	})
}

func TestWaitEndsIfAnotherImageKeepsTheDeployFromRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": quick(), "other": {cannotLoad: true}}).withDeploy().start()
		limited, cancel := context.WithTimeout(w.ctx, time.Hour)
		defer cancel()
		if _, err := w.loop.Wait(limited, []string{"app"}); err == nil || !strings.Contains(err.Error(), "other:dev") {
			t.Errorf("the wait ended with %v", err)
		}
	})
}

func TestFailureOfARemovedDeployCommandIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, map[string]*service{"app": quick()}).withDeploy().start().settle()
		w.save(chartFile, syntaxError)
		time.Sleep(time.Second)
		counter := w.deploys
		w.locked(func() { w.deploys, w.onDeploy = nil, func() { w.locked(func() { w.deploys = counter }) } })
		w.save(projectFile, "no deploy command")
		if _, err := w.settle().loop.Wait(w.ctx, nil); err != nil {
			t.Error(err)
		}
	})
}
