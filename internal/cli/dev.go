package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/dev"
	"github.com/devload/devload/internal/dev/watch"
	"github.com/devload/devload/internal/workload/forward"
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
			"A workload that you apply later is rolled out too. Enter builds every image again.\n" +
			"On a terminal, the arrow keys choose an image: r rebuilds it, and m mutes its logs.\n" +
			"With -o json, each line of standard output is one event.",
		Example:           "  devload dev\n  devload dev api -n shop --forward 8080:service/api:80",
		ValidArgsFunction: a.completeProjectImages,
		RunE: func(command *cobra.Command, names []string) error {
			return a.runDev(command.Context(), flags, names)
		},
	}
	a.registerLoading(command.Flags())
	command.Flags().StringVar(&flags.request.Tag, "tag", "", "give every image this `TAG`")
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
	a.isDev = true
	if a.output == outputRef || a.options.Load.DryRun {
		return problem.Usage.Errorf("dev has neither -o ref nor --dry-run; use `devload build --load` for those")
	}
	if patch := flags.request.Patching.Wanted; patch != nil && !*patch && flags.sync != nil && *flags.sync {
		return problem.Usage.Errorf("--sync needs patch builds; leave --patch out")
	}
	request, err := flags.requestFor(names, a.options.File)
	if err != nil {
		return err
	}
	printed := &watch.Printed{}
	a.printed = printed
	rebuilds, stop, err := a.openDevScreen(ctx)
	if err != nil {
		return err
	}
	defer stop()
	return dev.Run(ctx, dev.Options{
		Session:  a.options,
		Request:  request,
		Forwards: flags.forwards,
		Sync:     flags.sync,
		Rebuild:  rebuilds,
		Printed:  printed,
	})
}
