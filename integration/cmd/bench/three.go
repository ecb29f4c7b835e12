//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

const (
	slowBuild = 60 * time.Second
	// lastStart is how far into the slow build a save may still begin, so that it can end within that build.
	lastStart = slowBuild - 8*time.Second
	// savesAlone are timed before the slow build, and as many after it.
	savesAlone = 7
	// One slow build has room for about 14 saves. Their times spread over a second, so the median of so few is too
	// unsure for a target of 1.2. The peer has no target, and gets one build.
	ourSlowBuilds = 3
	// The step only waits, so the row shows whether a tool queues the save, and not how two builds share the cores.
	// It is skipped for the first page, or each start would take as long. The last word lets awaitStep find it.
	slowStep = "RUN grep -qx " + firstPage + " /app/page.txt || sleep %.0f; echo %s\n"
)

// trio is three services under one tool. The first is edited, the second rests, and the third builds slowly.
type trio struct {
	*services
	title         string
	saves         int
	alone, beside []sample
}

// three times a save while another image builds, against the same save alone.
func (r *rig) three(ctx context.Context) error {
	ours, err := r.newTrio(ctx, "three-devload", "`devload dev`", 30100)
	if err != nil {
		return err
	}
	theirs, err := r.newTrio(ctx, "three-peer", "Tilt", 30200)
	if err != nil {
		return err
	}
	ctx, err = ours.startDevload(ctx, process.Run, r.devload)
	if err != nil {
		return err
	}
	if r.baseline == "" {
		ctx, err = theirs.startTilt(ctx)
	} else {
		theirs.title = baselineTitle
		ctx, err = theirs.startDevload(ctx, process.Run, r.baseline)
	}
	if err != nil {
		return err
	}
	for _, each := range append(slices.Repeat([]*trio{ours}, ourSlowBuilds), theirs) {
		if err := each.measure(ctx); err != nil {
			return fmt.Errorf("%s: %w", each.title, err)
		}
	}
	r.report(row{
		name: r.current, devload: ours.beside, peerTitle: theirs.title, peer: theirs.beside,
		situation: fmt.Sprintf("A save in one of three services, to being served, while another builds for %.0f s",
			slowBuild.Seconds()),
		targets: []target{asLongAsAlone(1.2, ours.alone, theirs.alone)},
	})
	return nil
}

func (r *rig) newTrio(ctx context.Context, project, title string, firstPort int) (*trio, error) {
	made, err := r.newServices(ctx, project, firstPort, 3)
	if err != nil {
		return nil, err
	}
	t := &trio{services: made, title: title}
	step := fmt.Sprintf(slowStep, slowBuild.Seconds(), t.mark())
	return t, t.write(t.all[2].name+"/Dockerfile", serviceDockerfile+step)
}

func (t *trio) mark() string { return "slow-step-of-" + t.all[2].name }

func (t *trio) measure(ctx context.Context) error {
	if _, err := t.timeSave(ctx, "to warm up"); err != nil {
		return err
	}
	for _, phase := range []func(context.Context) error{t.saveAlone, t.saveBesideBuild, t.saveAlone} {
		if err := phase(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t *trio) saveAlone(ctx context.Context) error {
	for range savesAlone {
		taken, err := t.timeSave(ctx, "alone")
		if err != nil {
			return err
		}
		t.alone = append(t.alone, taken)
	}
	return nil
}

// saveBesideBuild also counts a save that outlasts the slow build, since that is what a queue looks like.
func (t *trio) saveBesideBuild(ctx context.Context) error {
	slowText, err := t.save(t.all[2])
	if err != nil {
		return err
	}
	step, err := awaitStep(ctx, t.mark())
	if err != nil {
		return err
	}
	for time.Since(step.began) < lastStart {
		taken, err := t.timeSave(ctx, "beside the slow build")
		if err := errors.Join(err, step.check()); err != nil {
			return err
		}
		t.beside = append(t.beside, taken)
	}
	if err := awaitAll(ctx, slowText, t.all[2]); err != nil {
		return err
	}
	time.Sleep(restPause)
	return nil
}

// timeSave rests after the save. The kubelet looks at its containers once a second, so a fixed rest would meet that
// rhythm at the same point each time. Multiples of the golden ratio spread any number of saves evenly over it.
func (t *trio) timeSave(ctx context.Context, situation string) (sample, error) {
	taken, err := timed(func() error { return t.saveAndAwait(ctx, t.all[0]) })
	if err != nil {
		return sample{}, err
	}
	t.rig.log.Printf("%s: %s took %.2f s %s", t.rig.current, t.title, taken.elapsed.Seconds(), situation)
	t.saves++
	_, fraction := math.Modf(float64(t.saves) * math.Phi)
	time.Sleep(2*time.Second + time.Duration(fraction*float64(time.Second)))
	taken.peakMemory, err = t.peakMemory()
	return taken, err
}

// runningStep is the process of the slow build's RUN, which the lab can see since it hosts the engine.
type runningStep struct {
	commandFile, mark string
	began             time.Time
}

func awaitStep(ctx context.Context, mark string) (found runningStep, _ error) {
	err := process.Retry(ctx, time.Minute, func() error {
		files, err := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, file := range files {
			found = runningStep{commandFile: file, mark: mark, began: time.Now()}
			if found.isRunning() {
				return nil
			}
		}
		return errors.Join(errors.New("the slow build has not begun"), err)
	})
	return found, err
}

func (s runningStep) isRunning() bool {
	command, _ := os.ReadFile(s.commandFile) // The process may have ended.
	return bytes.Contains(command, []byte(s.mark))
}

// check fails if the step has ended before it was due, as when a tool cancels the build to start it again.
func (s runningStep) check() error {
	const lateness = 2 * time.Second // The step may have been found this long after its start.
	if age := time.Since(s.began); age < slowBuild-lateness && !s.isRunning() {
		return fmt.Errorf("the slow build has ended within %s", age.Round(time.Second))
	}
	return nil
}
