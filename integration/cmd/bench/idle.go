//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

const (
	idleImages = 20
	// idleSpan is long enough to hold a few turns of any periodic check.
	idleSpan = time.Minute
	// settlePause lets the old pods go, and the clean-up after the last round end.
	settlePause = 15 * time.Second
)

func (r *rig) idleOffTerminal(ctx context.Context) error {
	return r.idle(ctx, "off a terminal", process.Run, func() error { return nil })
}

func (r *rig) idleOnTerminal(ctx context.Context) error {
	screen := &terminal{}
	return r.idle(ctx, "on a terminal", screen.run, screen.checkDrawnOn)
}

// idle measures the processor time of a `dev` that has nothing to do, and the most memory that it has ever had.
func (r *rig) idle(ctx context.Context, where string, run runner, checkOutput func() error) error {
	project, err := r.newServices(ctx, r.current, 30300, idleImages)
	if err != nil {
		return err
	}
	ctx, err = project.startDevload(ctx, run, r.devload)
	if err != nil {
		return err
	}
	// A change to every image at once, as from a switch of branches, is when it needs the most memory.
	if err := project.saveAndAwait(ctx, project.all...); err != nil {
		return err
	}
	before, err := project.processorTimeAfter(ctx, settlePause)
	if err != nil {
		return err
	}
	after, err := project.processorTimeAfter(ctx, idleSpan)
	if err != nil {
		return err
	}
	// A loop that has stopped working would be idle too.
	if err := project.saveAndAwait(ctx, project.all[0]); err != nil {
		return err
	}
	peak, err := project.peakMemory()
	if err := errors.Join(err, checkOutput()); err != nil {
		return err
	}
	r.report(row{
		name: r.current, devload: []sample{{elapsed: after - before, peakMemory: peak}},
		situation: fmt.Sprintf("Processor time in %.0f s of rest with %d images, %s",
			idleSpan.Seconds(), idleImages, where),
		targets: []target{littleProcessor(idleSpan), littleMemory},
	})
	return nil
}

func (w *workspace) processorTimeAfter(ctx context.Context, pause time.Duration) (time.Duration, error) {
	select {
	case <-time.After(pause):
		return w.processorTime()
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}
