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

// show renders an event. Calls must not overlap.
func (c *console) show(e event.Event) {
	if e.Kind == event.Prompt || e.Kind == event.Step {
		c.notePrompt(e)
	}
	if c.board != nil && c.board.learn(e) {
		c.footer.Redraw()
	}
	if c.printsEvents() {
		c.showAsJSON(e)
	} else {
		c.showAsText(e)
	}
}

func (c *console) showAsText(e event.Event) {
	switch e.Kind {
	case event.Warning:
		c.showWarning(e.Text, e.Once)
	case event.Note:
		if c.isNewMessage(e.Text, e.Once) {
			c.inform("%s", e.Text)
		}
	case event.Detail:
		if e.Node == "" {
			c.detail("%s", e.Text)
		} else {
			c.detail("%-16s  %s: %s", "note", e.Node, e.Text)
		}
	case event.Waiting:
		if c.isNewDelay(e.Text) {
			c.inform("%s", e.Text)
		}
	case event.PodNews:
		c.inform("pod %s: %s", e.Pod, e.Text)
	case event.Log:
		c.showPodLog(e)

	case event.Progress:
		c.animate(func(b *bars) { b.showTransfer(e) })
	case event.Step:
		c.detail("%-8s %7s  %s", e.Text, formatDuration(e.Duration), e.Node)
	case event.Prompt:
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

	case event.Loaded:
		c.endTransfers(image.Name(e.Image))
	case event.PassedOver:
		c.inform("Passing over %s: %s", e.Image, e.Text)
	case event.Ready:
		c.line("%s", describeReady(*e.Workload, c.isDev))
	case event.Synced:
		c.line("%s  synced %s into %s  %s", image.Name(e.Image).Short(),
			count(e.Files, "file"), count(e.Containers, "container"), formatDuration(e.Duration))
	case event.RoundEnded:
		c.showRound(e)
	case event.Failed:
		c.showError(e.Err)
	case event.Watching:
		c.showWatching()
	case event.Deployed:
		c.line("deployed in %s", formatDuration(e.Duration))
	default: // showResult and showRound print all images at once, and only the rows show a Status.
	}
}

func (c *console) showWatching() {
	switch {
	case c.board != nil: // The rows and their keys say so.
	case c.hearsEnter:
		c.inform("Watching for changes; press Enter to build again")
	default:
		c.inform("Watching for changes")
	}
}

func (c *console) showWarning(text string, once bool) {
	if c.isNewMessage(text, once) {
		c.warn("%s", text)
	}
}

func (c *console) isNewMessage(text string, once bool) bool {
	isRepeat := once && c.warned[text]
	if once {
		c.warned[text] = true
	}
	return !isRepeat
}

// delayInterval keeps the many requests that wait for one server from each saying so.
const delayInterval = 30 * time.Second

func (c *console) isNewDelay(text string) bool {
	if text == "" || time.Since(c.delays[text]) < delayInterval {
		return false
	}
	c.delays[text] = time.Now()
	return true
}

// showPodLog keeps the line's colours on a terminal.
func (c *console) showPodLog(e event.Event) {
	switch {
	case c.flags.quiet:
	case c.board != nil:
		if lines := c.board.logLines(e, c.footer.Width()); lines != "" {
			c.writeAboveBars(lines)
		}
	default:
		text := withOnlyColours(e.Text, bool(paletteFor(c.streams.Out)))
		c.writeAboveBars(fmt.Sprintf("%s | %s\n", printable(e.Pod), text))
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

// outdated is the outcome of a round whose image has newer files already.
const outdated = "outdated"

// showRound prints the one line that sums up a round of dev.
func (c *console) showRound(e event.Event) {
	round, failure := e.Round, e.Err
	outcome := "ready " + formatDuration(round.Rollout)
	switch {
	case e.State == event.StateQueued:
		outcome = outdated
	case problem.CodeOf(failure) == problem.NoWorkload:
		outcome = "no workload"
	case failure != nil:
		outcome = "not ready"
	case !slices.ContainsFunc(round.Workloads, func(each event.Workload) bool { return each.Running > 0 }):
		outcome = "no pods"
	}
	if problem.CodeOf(failure) == problem.NoWorkload {
		c.showWarning(failure.Error(), true)
	} else if failure != nil {
		c.showError(failure)
	}
	for _, each := range round.Workloads {
		if each.Ready && each.Note != "" && outcome != outdated {
			c.line("%s", describeReady(each, false))
		}
	}
	var names []string
	for _, name := range round.Images {
		names = append(names, image.Name(name).Short())
	}
	c.line("%s  build %s  load %s  %s  total %s", strings.Join(names, ", "),
		formatDuration(round.Build), formatDuration(round.Load), outcome, formatDuration(e.Duration))
}

// describeReady takes hasStarted for pods that are new, though devload has not changed their workload.
func describeReady(workload event.Workload, hasStarted bool) string {
	if workload.Replicas == 0 {
		return workload.Name + " " + workload.Note
	}
	state := "runs this image already"
	if workload.Changed || hasStarted {
		state = "is ready after " + formatDuration(workload.Took)
	}
	text := fmt.Sprintf("%s %s: %d of %s on this image",
		workload.Name, state, workload.Running, count(workload.Replicas, "pod"))
	if workload.Note != "" {
		text += "; " + workload.Note
	}
	return text
}
