package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/app/dev"
	"github.com/devload/devload/internal/base/problem"
)

func (a *app) devCommand() *cobra.Command {
	var flags buildFlags
	command := &cobra.Command{
		Use:               "dev [NAME...]",
		Short:             "Watch the project: build, load and roll out on each save, and show the new pods' logs",
		Example:           "  devload dev\n  devload dev api -n shop",
		ValidArgsFunction: a.completeProjectImages,
		RunE: func(command *cobra.Command, names []string) error {
			return a.runDev(command.Context(), flags, names)
		},
	}
	flags.register(command.Flags())
	a.registerBuilding(&flags, command.Flags())
	return command
}

func (a *app) runDev(ctx context.Context, flags buildFlags, names []string) error {
	if a.output != outputText || flags.DryRun {
		return problem.Usage.Errorf("dev has neither -o nor --dry-run; use `devload build --load` for those")
	}
	request, err := flags.requestFor(names, a.file.last())
	if err != nil {
		return err
	}
	return dev.Run(ctx, a.sessionOptions(flags.loadFlags), request, a.console)
}

// OnRound prints the one line that sums up a round of dev.
func (c *console) OnRound(round dev.Summary) {
	outcome := "ready " + formatDuration(round.Rollout)
	switch {
	case problem.CodeOf(round.RolloutErr) == problem.NoWorkload:
		outcome = "no workload"
		c.warn("%s", round.RolloutErr)
	case round.RolloutErr != nil:
		outcome = "not ready"
		c.OnError(round.RolloutErr)
	}
	var names []string
	for _, name := range round.Images {
		names = append(names, name.Short())
	}
	c.line("%s  build %s  load %s  %s",
		strings.Join(names, ", "), formatDuration(round.Build), formatDuration(round.Load), outcome)
}

// OnClusterRecreated says why a round starts without a save.
func (c *console) OnClusterRecreated() { c.note("The cluster is a new one; loading every image again") }

// OnPodLog prints a line of a pod's output as it is.
func (c *console) OnPodLog(source, line string) { c.line("%s | %s", source, line) }
