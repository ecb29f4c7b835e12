package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

func (a *app) pruneCommand() *cobra.Command {
	var flags loadFlags
	command := &cobra.Command{
		Use:   "prune [NAME...]",
		Short: "Remove devload's superseded builds from the nodes, and trim its cache",
		Long: "Remove devload's superseded builds from the nodes, and trim its cache.\n\n" +
			"It never removes a current build, an image that a container uses or a workload names, " +
			"or a name that devload did not write.\n" +
			"With names, it removes only the builds of those images, and leaves the cache alone.",
		Example:           "  devload prune --dry-run\n  devload prune api --keep 3",
		ValidArgsFunction: completeEngineImages,
		RunE: func(command *cobra.Command, names []string) error {
			return a.runPrune(command.Context(), flags, names)
		},
	}
	flags.registerRoute(command.Flags())
	flags.registerKeep(command.Flags(), "keep the `N` newest superseded builds of each repository (default 0)")
	command.Flags().BoolVar(&flags.DryRun, "dry-run", false, "show what would be removed, and remove nothing")
	return command
}

func (a *app) runPrune(ctx context.Context, flags loadFlags, names []string) error {
	a.warnOfRegistryRoute(flags)
	flags.prunes = true
	s := a.newSession(flags)
	defer s.Close()
	pruned, err := s.Prune(ctx, names)
	if pruned == nil {
		return err
	}
	a.document = pruned
	verb := "Removed"
	if pruned.DryRun {
		verb = "Would remove"
	}
	a.result(func(to io.Writer) {
		for _, each := range pruned.Removed {
			fmt.Fprintf(to, "%s\t%s\n", each.Node, each.Ref.Short())
		}
		fmt.Fprintf(to, "%s %s from the nodes, and %s from the cache\n",
			verb, count(len(pruned.Removed), "build"), formatSize(pruned.CacheFreed))
	})
	return err
}
