package dev

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/pkg/build"
)

// rig runs a loop over the images a, b and c, each one file. The test ends its pauses and its rounds.
type rig struct {
	t          *testing.T
	dir        string
	pauses     chan chan time.Time
	rounds     chan heldRound
	everything chan struct{}
}

type heldRound struct {
	images    string
	cancelled <-chan struct{}
	end       chan error
}

func startLoop(t *testing.T) *rig {
	t.Helper()
	return startLoopWith(t, t.TempDir(), build.Wasm{File: "a"})
}

func startLoopWith(t *testing.T, dir string, a build.Wasm, changes ...func(*Loop)) *rig {
	t.Helper()
	r := &rig{
		t: t, dir: dir, pauses: make(chan chan time.Time, 100), rounds: make(chan heldRound, 100),
		everything: make(chan struct{}),
	}
	a.Dir = filepath.Join(dir, a.Dir)
	targets := []build.Target{{Name: "a", Builder: &a}}
	for _, name := range []string{"b", "c"} {
		targets = append(targets, build.Target{Name: name, Builder: &build.Wasm{Dir: r.dir, File: name}})
	}
	loop := &Loop{
		Project: func() ([]build.Target, []string, error) { return targets, nil, nil },
		Round:   r.round, Everything: r.everything, OnError: func(err error) { t.Error(err) },
		after: func(time.Duration) <-chan time.Time {
			pause := make(chan time.Time)
			r.pauses <- pause
			return pause
		},
	}
	for _, change := range changes {
		change(loop)
	}
	ended := make(chan error)
	go func() { ended <- loop.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := receive(t, ended); !errors.Is(err, context.Canceled) {
			t.Errorf("the loop ended with %v", err)
		}
	})
	r.wantRound("a b c").end <- nil
	// A save that comes before the loop has seen that end counts the round stale, so go on until one does not.
	for last, pause := "", time.Millisecond; last != "c"; pause *= 2 {
		time.Sleep(pause)
		r.save("c")()
		round := receive(t, r.rounds)
		last = round.images
		round.end <- nil
	}
	return r
}

func (r *rig) round(ctx context.Context, work Work) error {
	var names []string
	for _, target := range work.Targets {
		names = append(names, target.Name)
	}
	end := make(chan error)
	r.rounds <- heldRound{strings.Join(names, " "), ctx.Done(), end}
	select {
	case err := <-end:
		return err
	case <-r.t.Context().Done():
		return nil
	}
}

func receive[Value any](t *testing.T, from <-chan Value) (value Value) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatal("the loop is stuck")
	}
	return value
}

// save makes exactly one event, and returns the function that ends the pause which follows.
func (r *rig) save(name string) (settle func()) {
	r.t.Helper()
	r.write(name, "")
	pause := receive(r.t, r.pauses)
	return func() { close(pause) }
}

func (r *rig) write(name, content string) {
	r.t.Helper()
	temporary := filepath.Join(r.dir, name+"~")
	written := os.WriteFile(temporary, []byte(content), 0o644)
	if err := errors.Join(written, os.Rename(temporary, filepath.Join(r.dir, name))); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) wantRound(images string) heldRound {
	r.t.Helper()
	round := receive(r.t, r.rounds)
	if round.images != images {
		r.t.Fatalf("the round is of %q, want %q", round.images, images)
	}
	return round
}

func TestBurstIsOneRound(t *testing.T) {
	r := startLoop(t)
	outdated := r.save("a")
	r.save("a")
	outdated()
	r.save("b")()
	r.wantRound("a b")
}

func TestSaveInABaseBuildsWhatNeedsIt(t *testing.T) {
	dir := t.TempDir()
	bases := func(_ context.Context, target build.Target) []build.Target {
		if target.Name == "c" {
			return nil
		}
		return []build.Target{{Name: "base", Builder: &build.Wasm{Dir: dir, File: "base"}}}
	}
	r := startLoopWith(t, dir, build.Wasm{File: "a"}, func(loop *Loop) { loop.Bases = bases })
	r.save("base")()
	r.wantRound("a b")
}

func TestNewerSaveCancelsAStaleRound(t *testing.T) {
	r := startLoop(t)
	r.save("a")
	r.save("b")()
	stale := r.wantRound("a b")
	r.save("a")()
	receive(t, stale.cancelled)
	r.save("c")() // It joins the next round only if that waits for the stale one to end.
	stale.end <- context.Canceled
	r.wantRound("a b c")
}

func TestSaveForAnotherImageWaitsItsTurn(t *testing.T) {
	r := startLoop(t)
	r.save("a")()
	running := r.wantRound("a")
	r.save("b")()
	select {
	case <-running.cancelled:
		t.Error("a save of b cancelled the round of a")
	default:
	}
	running.end <- errors.New("the build failed")
	r.wantRound("b")
}

func TestNewClusterGetsEveryImage(t *testing.T) {
	r := startLoop(t)
	r.everything <- struct{}{}
	r.wantRound("a b c")
}

func TestSaveInAPackageThatTheRunningRoundFirstImports(t *testing.T) {
	dir := folderOf(t, map[string]string{
		"go.mod": "module app\ngo 1.24\n", "main.go": "package main\n", "lib/lib.go": "package lib\n",
	})
	r := startLoopWith(t, dir, build.Wasm{Go: "."})
	r.write("main.go", "package main\nimport _ \"app/lib\"\n")
	close(receive(t, r.pauses))
	running := r.wantRound("a")
	r.write("lib/lib.go", "package lib // Changed.\n")
	r.save("b")() // Events come in order, so the loop has now seen the other.
	running.end <- nil
	r.wantRound("a b")
}

func TestSaveDuringACommandsRoundGetsTheNext(t *testing.T) {
	dir := folderOf(t, map[string]string{"c-app/main.c": ""})
	r := startLoopWith(t, dir, build.Wasm{Dir: "c-app", File: "out.wasm", Command: "make"})
	r.save("c-app/main.c")()
	running := r.wantRound("a")
	r.write("c-app/main.c", "// Changed.\n")
	r.save("b")() // Events come in order, so the loop has now seen the other.
	running.end <- nil
	r.wantRound("a b")
}

func TestRoundWithACommandIsNotCancelledByWhatThatMayWrite(t *testing.T) {
	dir := folderOf(t, map[string]string{"c-app/main.c": ""})
	r := startLoopWith(t, dir, build.Wasm{Dir: "c-app", File: "out.wasm", Command: "make"})
	r.save("b")
	r.save("c-app/main.c")()
	running := r.wantRound("a b")
	r.save("b")()
	running.end <- nil
	r.wantRound("b")
}

func TestOnlyANewModeMakesAChangeOfAttributesASave(t *testing.T) {
	dir := folderOf(t, map[string]string{"a": "", "b": ""})
	r := startLoopWith(t, dir, build.Wasm{File: "a"})
	touched := os.Chtimes(filepath.Join(dir, "a"), time.Now(), time.Now())
	if err := errors.Join(touched, os.Chmod(filepath.Join(dir, "b"), 0o500)); err != nil {
		t.Fatal(err)
	}
	close(receive(t, r.pauses))
	r.wantRound("b")
}

func TestFolderThatIsMadeAnewIsWatchedAgain(t *testing.T) {
	dir := folderOf(t, map[string]string{"deep/app/a": ""})
	r := startLoopWith(t, dir, build.Wasm{Dir: "deep/app", File: "a"})
	moved := os.Rename(filepath.Join(dir, "deep"), filepath.Join(dir, "old"))
	if err := errors.Join(moved, os.MkdirAll(filepath.Join(dir, "deep/app"), 0o755)); err != nil {
		t.Fatal(err)
	}
	close(receive(t, r.pauses))
	r.wantRound("a").end <- nil
	r.save("deep/app/a")()
	r.wantRound("a")
}
