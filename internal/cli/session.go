package cli

import (
	"fmt"
	"io"

	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/workload/rollout"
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
		Target:            a.target,
		ContextIsFromHook: a.contextIsFromHook,
		Wait:              a.wait,
		AllowedContexts:   a.allowedContexts,
		Namespace:         a.namespace,
		AllNamespaces:     a.allNamespaces,
		File:              a.file.last(),
		EarlierFiles:      a.file[:max(0, len(a.file)-1)],
		Profiles:          a.profiles,
		Stdin:             a.stdin(),
		CacheSize:         a.cacheSize,
		Offline:           flags.offline,
		Load:              load,
		Rollout:           flags.rollout,
		Prune:             flags.prunes,
		Keep:              flags.keep,
		Observer:          a.console,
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
		c.note("%s", message)
	}
}

// OnDetail prints only with -v.
func (c *console) OnDetail(message string) { c.detail("%s", message) }

// OnPodNews says why a pod is not ready.
func (c *console) OnPodNews(pod, news string) {
	if !c.flags.quiet {
		c.note("pod %s: %s", pod, news)
	}
}

// OnWait shows a spinner.
func (c *console) OnWait(task string) (done func()) {
	_, done = c.spin(task)
	return done
}

// OnPassedOver adds the images to the JSON document.
func (c *console) OnPassedOver(images []session.PassedOver) {
	c.addToDocument("passedOver", images)
}

// addToDocument gives the JSON document another field, and keeps those that were added before.
func (c *console) addToDocument(key string, value any) {
	fields, _ := c.extra.(map[string]any)
	if fields == nil {
		fields = map[string]any{}
	}
	fields[key] = value
	c.extra = fields
}

// OnResult prints what was built and loaded.
func (c *console) OnResult(result session.Result) {
	c.result(func(to io.Writer) {
		for _, each := range result.Builds {
			fmt.Fprintf(to, "Built %s in %s (%.19s)", each.Name.Short(), formatDuration(each.Took), each.ID)
			if each.Patched != nil {
				fmt.Fprintf(to, ", as a patch of %s", count(*each.Patched, "file"))
			}
			fmt.Fprintln(to)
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
func (c *console) OnRollout(results []rollout.Result) {
	c.addToDocument("rollout", append([]rollout.Result{}, results...))
	c.result(func(to io.Writer) {
		for _, result := range results {
			if result.Ready {
				fmt.Fprintln(to, describeReady(result))
			}
		}
	})
}

func describeReady(result rollout.Result) string {
	if result.Replicas == 0 {
		return result.Workload + " " + result.Note
	}
	state := "runs this image already"
	if result.Changed {
		state = "is ready after " + formatDuration(result.Took)
	}
	text := fmt.Sprintf("%s %s: %d of %s on this image",
		result.Workload, state, result.Running, count(result.Replicas, "pod"))
	if result.Note != "" {
		text += "; " + result.Note
	}
	return text
}
