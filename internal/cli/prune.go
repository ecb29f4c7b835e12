package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/workload/prune"
)

func (a *app) pruneCommand() *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:   "prune [NAME...]",
		Short: "Remove devload's superseded builds from the nodes, and trim its cache",
		Long: "Remove devload's superseded builds from the nodes, and trim its cache.\n\n" +
			"It never removes a name that devload did not write, or an image that a container uses or anything in " +
			"the cluster names: a workload, an old revision of one, a ConfigMap or a custom resource.\n" +
			"With names, it removes only the builds of those images. A current build stays, unless you add --all.",
		Example:           "  devload prune --dry-run\n  devload prune api --keep 3\n  devload prune api web --all",
		ValidArgsFunction: completeEngineImages,
		RunE: func(command *cobra.Command, names []string) error {
			return a.runPrune(command.Context(), names, all)
		},
	}
	a.registerRoute(command.Flags())
	a.registerKeep(command.Flags(), "keep the `N` newest superseded builds of each repository (default 0)")
	command.Flags().BoolVar(&all, "all", false,
		"also remove the named images' current builds, and what devload left of them in the engine and its cache")
	command.Flags().BoolVar(&a.options.Load.DryRun, "dry-run", false, "show what would be removed, and remove nothing")
	return command
}

func (a *app) runPrune(ctx context.Context, names []string, all bool) error {
	switch {
	case all && len(names) == 0:
		return problem.Usage.Errorf("--all removes current builds, so name the images; `devload images` lists them")
	case all && a.options.Keep > 0:
		return problem.Usage.Errorf("--all removes every build that is not in use; leave out either it or --keep")
	}
	a.warnOfRegistryRoute()
	a.options.Prune = true
	s := session.New(a.options)
	defer s.Close()
	pruned, err := s.Prune(ctx, names, all)
	if pruned == nil {
		return err
	}
	a.document = pruned
	a.result(func(to io.Writer) { printPruned(to, pruned) })
	return err
}

func printPruned(to io.Writer, pruned *prune.Result) {
	for _, each := range pruned.Removed {
		fmt.Fprintf(to, "%s\t%s\n", each.Node, each.Ref.Short())
	}
	for _, name := range pruned.RemovedFromEngine {
		fmt.Fprintf(to, "(engine)\t%s\n", name)
	}
	for _, each := range pruned.Kept {
		fmt.Fprintf(to, "Kept %s on %s for %s\n", each.Ref.Short(), each.Node, each.UsedBy)
	}
	removed, freed := "Removed", "Freed"
	if pruned.DryRun {
		removed, freed = "Would remove", "Would free"
	}
	fmt.Fprintf(to, "%s %s from the nodes\n", removed, count(len(pruned.Removed), "build"))
	fmt.Fprintf(to, "%s %s: %s on the nodes, %s in the engine and %s in the cache\n", freed, formatSize(pruned.Freed),
		formatSize(pruned.NodesFreed), formatSize(pruned.EngineFreed), formatSize(pruned.CacheFreed))
	if len(pruned.Unmeasured) > 0 {
		fmt.Fprintf(to, "That leaves out %s, whose freed space could not be measured\n",
			strings.Join(pruned.Unmeasured, ", "))
	}
}
