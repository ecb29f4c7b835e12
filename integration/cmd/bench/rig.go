//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// rig is the lab with the workload built in it.
type rig struct {
	lab       *lab.Lab
	user      lab.User
	devload   string
	baseline  string // Another build of devload, or empty.
	rounds    int
	workload  workload
	ownImages []string // Kubernetes' own, which stay on the nodes.
	log       *log.Logger
	rows      []row

	plainOperator *plainRuns // Measured once, by the first case that needs them.

	current  string // The name of the case that runs.
	cleanUps []func(ctx context.Context) error
}

func newRig(ctx context.Context, asked settings, progress *log.Logger) (*rig, error) {
	current, err := lab.Current()
	if err != nil {
		return nil, err
	}
	r := &rig{lab: current, devload: os.Getenv(lab.BinaryVariable), rounds: asked.rounds, log: progress}
	if r.devload == "" {
		return nil, fmt.Errorf("%s is not set; use `make bench`", lab.BinaryVariable)
	}
	r.user, err = current.NewUser()
	if err != nil {
		return nil, err
	}
	if asked.baseline != "" {
		// The lab's user may not be able to enter the program's own folder.
		r.baseline = filepath.Join(current.Dir, "baseline")
		if err := process.Run(exec.CommandContext(ctx, "install", asked.baseline, r.baseline)); err != nil {
			return nil, err
		}
	}
	r.ownImages, err = r.systemImages(ctx)
	if err != nil {
		return nil, err
	}
	progress.Print("building the reference workload")
	r.workload, err = newWorkload(ctx, current)
	if err != nil {
		return nil, fmt.Errorf("build the reference workload: %w", err)
	}
	return r, nil
}

// describe says what the figures were taken on.
func (r *rig) describe(ctx context.Context) (string, error) {
	kind, err := process.Output(exec.CommandContext(ctx, "kind", "version", "--quiet"))
	return fmt.Sprintf("Docker %s, kind %s, %d nodes, %d cores.",
		r.lab.Parts.MainEngine, kind, len(r.lab.Cluster.Nodes), runtime.NumCPU()), err
}

// measure runs a case, and then removes what it left, which would slow the sides of a later one unequally.
func (r *rig) measure(ctx context.Context, c benchCase) error {
	began := time.Now()
	r.current, r.cleanUps = c.name, nil
	r.afterCase(r.sweepEngine)
	r.afterCase(r.sweepNodes)
	err := c.measure(r, ctx)
	for _, cleanUp := range slices.Backward(r.cleanUps) {
		failure := cleanUp(ctx)
		if ctx.Err() == nil { // After an interrupt, the rest goes with the lab.
			err = errors.Join(err, failure)
		}
	}
	r.log.Printf("%s: ended after %s", c.name, time.Since(began).Round(time.Second))
	return err
}

// afterCase adds a clean-up. The last added runs first.
func (r *rig) afterCase(cleanUp func(ctx context.Context) error) {
	r.cleanUps = append(r.cleanUps, cleanUp)
}

func (r *rig) stopAfterCase(stop func()) {
	r.afterCase(func(context.Context) error {
		stop()
		return nil
	})
}

func (r *rig) docker(ctx context.Context, args ...string) error {
	return process.Run(r.lab.Engine.Docker(ctx, args...))
}

// asUser prepares a command that runs without root.
func (r *rig) asUser(ctx context.Context, program string, args ...string) *exec.Cmd {
	return r.user.Adopt(exec.CommandContext(ctx, program, args...))
}

// inBackground runs a command until the case ends. The context that it returns ends with the command's error.
func (r *rig) inBackground(ctx context.Context, command func(ctx context.Context) *exec.Cmd) context.Context {
	return r.untilCaseEnds(ctx, func(ctx context.Context) error { return process.Run(command(ctx)) })
}

func (r *rig) untilCaseEnds(ctx context.Context, work func(ctx context.Context) error) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		cancel(work(ctx))
	}()
	r.stopAfterCase(func() {
		cancel(nil)
		<-ended
	})
	return ctx
}

// runAll runs commands without root, until one fails.
func (r *rig) runAll(ctx context.Context, commands ...[]string) error {
	for _, words := range commands {
		if err := process.Run(r.asUser(ctx, words[0], words[1:]...)); err != nil {
			return err
		}
	}
	return nil
}
