package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/devload/devload/internal/app/rollout"
	"github.com/devload/devload/internal/app/session"
	"github.com/devload/devload/pkg/loaders"
)

// newSession starts the session of one command, which must close it.
func (a *app) newSession(flags loadFlags) *session.Session {
	return session.New(a.sessionOptions(flags))
}

func (a *app) sessionOptions(flags loadFlags) session.Options {
	load := flags.Options
	load.SSH.User = a.sshUser
	load.MayPrompt = isTerminal(a.streams.Err)
	return session.Options{
		Target:          a.target,
		Wait:            a.wait,
		AllowedContexts: a.allowedContexts,
		Namespace:       a.namespace,
		AllNamespaces:   a.allNamespaces,
		File:            a.file.last(),
		EarlierFiles:    a.file[:max(0, len(a.file)-1)],
		Profiles:        a.profiles,
		Stdin:           a.stdin(),
		Load:            load,
		Rollout:         flags.rollout,
		Prune:           flags.prunes,
		Keep:            flags.keep,
		Observer:        a.console,
	}
}

// OnStandingWarning prints a warning once, though each image and each round of dev repeats it.
func (c *console) OnStandingWarning(message string) {
	_, shown := c.shownWarnings.LoadOrStore(message, true)
	if !shown {
		c.warn("%s", message)
	}
}

// OnNote prints news, unless -q asks for none.
func (c *console) OnNote(message string) {
	if !c.flags.quiet {
		c.note("%s", c.rewrite(message))
	}
}

// OnDetail prints only with -v.
func (c *console) OnDetail(message string) { c.detail("%s", c.rewrite(message)) }

// OnWait shows a spinner.
func (c *console) OnWait(task string) (done func()) {
	_, done = c.spin(task)
	return done
}

// OnPassedOver adds the images to the JSON document.
func (c *console) OnPassedOver(images []session.PassedOver) {
	c.extra = map[string][]session.PassedOver{"passedOver": images}
}

// OnResult prints what was built and loaded.
func (c *console) OnResult(result session.Result) {
	c.result(func(to io.Writer) {
		for _, each := range result.Builds {
			fmt.Fprintf(to, "Built %s in %s (%.19s)\n", each.Name.Short(), formatDuration(each.Took), each.ID)
		}
	})
	if result.Loaded {
		c.showReport(result.Report, result.LoadTook)
		return
	}
	c.document = map[string][]loaders.ImageReport{"images": result.Report.Images}
	for _, each := range result.Report.Images {
		c.ref(each.Ref)
	}
}

// OnRollout prints the workloads that are ready. The error tells of the others.
func (c *console) OnRollout(results []rollout.Result, took time.Duration) {
	c.extra = map[string][]rollout.Result{"rollout": append([]rollout.Result{}, results...)}
	c.result(func(to io.Writer) {
		for _, result := range results {
			switch {
			case result.Ready && result.Changed:
				fmt.Fprintf(to, "%s is ready after %s\n", result.Workload, formatDuration(took))
			case result.Ready:
				fmt.Fprintf(to, "%s runs this image already\n", result.Workload)
			}
		}
	})
}
