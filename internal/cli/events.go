package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// show renders an event as text. Calls must not overlap.
func (c *console) show(e event.Event) {
	switch e.Kind {
	case event.Warning:
		c.showWarning(e.Text, e.Once)
	case event.Note:
		c.inform("%s", e.Text)
	case event.Detail:
		if e.Node == "" {
			c.detail("%s", e.Text)
		} else {
			c.detail("%-16s  %s: %s", "note", e.Node, e.Text)
		}
	case event.Waiting:
		c.showDelay(e.Text)
	case event.PodNews:
		c.inform("pod %s: %s", e.Pod, e.Text)
	case event.Log:
		c.showPodLog(e.Pod, e.Text)

	case event.Progress:
		c.animate(func(b *bars) { b.showTransfer(e) })
	case event.Step:
		c.notePrompt(e)
		c.detail("%-8s %7s  %s", e.Text, formatDuration(e.Duration), e.Node)
	case event.Prompt:
		c.notePrompt(e)
		c.stopBars()
	case event.TaskStarted:
		c.startTask(e.Text)
	case event.TaskEnded:
		c.endTask(e.Text)
	case event.BuildStarted:
		c.startBuild(e.Image)
	case event.BuildOutput:
		c.addBuildOutput(e.Image, e.Text)
	case event.BuildEnded:
		c.endBuild(e.Image, e.Err)

	case event.Built, event.Loaded: // showResult and showRound print all images at once.
	case event.PassedOver:
		c.inform("Passing over %s: %s", e.Image, e.Text)
	case event.Ready:
		c.line("%s", describeReady(*e.Workload))
	case event.Synced:
		c.line("%s  synced %s into %s  %s", image.Name(e.Image).Short(),
			count(e.Files, "file"), count(e.Containers, "container"), formatDuration(e.Duration))
	case event.LoadsEnded:
		c.stopBars()
	case event.RoundEnded:
		c.showRound(*e.Round, e.Duration, e.Err)
	case event.Failed:
		c.showError(e.Err)
	case event.Watching:
		if c.hearsEnter.Load() {
			c.inform("Watching for changes; press Enter to build again")
		} else {
			c.inform("Watching for changes")
		}
	}
}

func (c *console) showWarning(text string, once bool) {
	if once && c.warned[text] {
		return
	}
	if once {
		c.warned[text] = true
	}
	c.warn("%s", text)
}

// delayInterval keeps the many requests that wait for one server from each saying so.
const delayInterval = 30 * time.Second

func (c *console) showDelay(text string) {
	if text != "" && time.Since(c.delays[text]) >= delayInterval {
		c.delays[text] = time.Now()
		c.inform("%s", text)
	}
}

// showPodLog keeps the line's colours on a terminal.
func (c *console) showPodLog(pod, line string) {
	if !c.flags.quiet {
		c.writeAboveBars(fmt.Sprintf("%s | %s\n", printable(pod), withOnlyColours(line, c.showsColours())))
	}
}

// startTask shows a spinner. Several tasks may have one name, as when rounds overlap.
func (c *console) startTask(task string) {
	_, done := c.spin(task)
	c.tasks[task] = append(c.tasks[task], done)
}

func (c *console) endTask(task string) {
	done := c.tasks[task][0]
	c.tasks[task] = c.tasks[task][1:]
	done()
}

// showRound prints the one line that sums up a round of dev.
func (c *console) showRound(round event.Round, total time.Duration, failure error) {
	outcome := "ready " + formatDuration(round.Rollout)
	switch {
	case problem.CodeOf(failure) == problem.NoWorkload:
		outcome = "no workload"
		c.showWarning(failure.Error(), true)
	case failure != nil:
		outcome = "not ready"
		c.showError(failure)
	case !slices.ContainsFunc(round.Workloads, func(each event.Workload) bool { return each.Running > 0 }):
		outcome = "no pods"
	}
	for _, each := range round.Workloads {
		if each.Ready && each.Note != "" {
			c.line("%s", describeReady(each))
		}
	}
	var names []string
	for _, name := range round.Images {
		names = append(names, image.Name(name).Short())
	}
	c.line("%s  build %s  load %s  %s  total %s", strings.Join(names, ", "),
		formatDuration(round.Build), formatDuration(round.Load), outcome, formatDuration(total))
}

func describeReady(workload event.Workload) string {
	if workload.Replicas == 0 {
		return workload.Name + " " + workload.Note
	}
	state := "runs this image already"
	if workload.Changed {
		state = "is ready after " + formatDuration(workload.Took)
	}
	text := fmt.Sprintf("%s %s: %d of %s on this image",
		workload.Name, state, workload.Running, count(workload.Replicas, "pod"))
	if workload.Note != "" {
		text += "; " + workload.Note
	}
	return text
}
