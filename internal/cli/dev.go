package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/dev"
	"github.com/devload/devload/internal/workload/forward"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/image"
)

type devFlags struct {
	buildFlags
	forwards []forward.Rule
	sync     *bool
}

func (a *app) devCommand() *cobra.Command {
	var flags devFlags
	command := &cobra.Command{
		Use:   "dev [NAME...]",
		Short: "Watch the project: build, load and roll out on each save, and show the new pods' logs",
		Long: "Watch the project: build, load and roll out on each save, and show the new pods' logs.\n\n" +
			"A workload that you apply later is rolled out too. Enter builds every image again.",
		Example:           "  devload dev\n  devload dev api -n shop --forward 8080:service/api:80",
		ValidArgsFunction: a.completeProjectImages,
		RunE: func(command *cobra.Command, names []string) error {
			return a.runDev(command.Context(), flags, names)
		},
	}
	flags.register(command.Flags())
	a.registerBuilding(&flags.buildFlags, command.Flags())
	command.Flags().Func("forward",
		"keep a port on loopback open to the newest pod, as `LOCAL:KIND/NAME:PORT`; repeatable", flags.addForward)
	optionalBool(command.Flags(), &flags.request.Patching.Wanted, "patch",
		"make patch builds where they give the same files; it is the default, and =false builds whole")
	optionalBool(command.Flags(), &flags.sync, "sync",
		"write saves into the running containers, in place of a rollout; =false overrides the project")
	return command
}

func (f *devFlags) addForward(value string) error {
	rule, err := forward.Parse(value)
	if err != nil {
		return err
	}
	if err := forward.CheckFree(rule, f.forwards); err != nil {
		return err
	}
	f.forwards = append(f.forwards, rule)
	return nil
}

func (a *app) runDev(ctx context.Context, flags devFlags, names []string) error {
	if a.output != outputText || flags.DryRun {
		return problem.Usage.Errorf("dev has neither -o nor --dry-run; use `devload build --load` for those")
	}
	if patch := flags.request.Patching.Wanted; patch != nil && !*patch && flags.sync != nil && *flags.sync {
		return problem.Usage.Errorf("--sync needs patch builds; leave --patch out")
	}
	request, err := flags.requestFor(names, a.file.last())
	if err != nil {
		return err
	}
	presses, stop := a.listenForEnter(ctx)
	defer stop()
	return dev.Run(ctx, dev.Options{
		Session:  a.sessionOptions(flags.loadFlags),
		Request:  request,
		Forwards: flags.forwards,
		Sync:     flags.sync,
		Rebuild:  presses,
		Observer: a.console,
	})
}

// OnLoaded takes the nodes' bars away.
func (c *console) OnLoaded() { c.stopBars() }

// OnRound prints the one line that sums up a round of dev.
func (c *console) OnRound(round dev.Summary) {
	outcome := "ready " + formatDuration(round.Rollout)
	switch {
	case problem.CodeOf(round.RolloutErr) == problem.NoWorkload:
		outcome = "no workload"
		c.OnStandingWarning(round.RolloutErr.Error())
	case round.RolloutErr != nil:
		outcome = "not ready"
		c.OnError(round.RolloutErr)
	case !slices.ContainsFunc(round.Results, func(each rollout.Result) bool { return each.Running > 0 }):
		outcome = "no pods"
	}
	for _, each := range round.Results {
		if each.Ready && each.Note != "" {
			c.line("%s", describeReady(each))
		}
	}
	var names []string
	for _, name := range round.Images {
		names = append(names, name.Short())
	}
	c.line("%s  build %s  load %s  %s  total %s", strings.Join(names, ", "),
		formatDuration(round.Build), formatDuration(round.Load), outcome, formatDuration(round.Total))
}

// OnSynced comes before the round's own line, which waits for the nodes to have the build too.
func (c *console) OnSynced(name image.Name, files, containers int, took time.Duration) {
	c.line("%s  synced %s into %s  %s",
		name.Short(), count(files, "file"), count(containers, "container"), formatDuration(took))
}

// OnWorkloadReady tells of a workload that needed no round.
func (c *console) OnWorkloadReady(result rollout.Result) { c.line("%s", describeReady(result)) }

// OnWatching says that the loop has not ended with a failure.
func (c *console) OnWatching() {
	if c.hearsEnter.Load() {
		c.OnNote("Watching for changes; press Enter to build again")
	} else {
		c.OnNote("Watching for changes")
	}
}

// OnPodLog prints a line of a pod's output. Its colours stay on a terminal.
func (c *console) OnPodLog(source, line string) {
	if !c.flags.quiet {
		c.writeAboveBars(fmt.Sprintf("%s | %s\n", printable(source), withOnlyColours(line, c.showsColours())))
	}
}
