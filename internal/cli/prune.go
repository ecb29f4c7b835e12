package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/app/prune"
	"github.com/devload/devload/internal/app/record"
	"github.com/devload/devload/internal/driver/cache"
	"github.com/devload/devload/pkg/loaders"
)

func (a *app) pruneCommand() *cobra.Command {
	var flags loadFlags
	command := &cobra.Command{
		Use:   "prune",
		Short: "Remove devload's superseded builds from the nodes, and trim its cache",
		Long: "Remove devload's superseded builds from the nodes, and trim its cache.\n\n" +
			"It never removes a current build, an image that a container uses or a workload names, or a name that devload did not write.",
		Example: "  devload prune --dry-run\n  devload prune --keep 3",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.runPrune(command.Context(), flags) },
	}
	flags.registerRoute(command.Flags())
	flags.registerKeep(command.Flags(), "keep the `N` newest superseded builds of each repository (default 0)")
	command.Flags().BoolVar(&flags.DryRun, "dry-run", false, "show what would be removed, and remove nothing")
	return command
}

func (a *app) runPrune(ctx context.Context, flags loadFlags) error {
	a.warnOfRegistryRoute(flags)
	flags.prunes = true
	s, err := a.reach(ctx, flags)
	if err != nil {
		return err
	}
	defer s.loader.Close()
	removed, err := pruneNodes(ctx, s, flags, nil)
	if len(removed) > 0 && !flags.DryRun {
		// A node may have failed, or a load may have made one of them current again.
		removed = prune.Gone(removed, s.loader.Inventories(ctx))
	}
	var freed int64
	if store, cacheErr := cache.Default(); cacheErr == nil {
		freed = store.Trim(0, record.CachedBlobs(store), flags.DryRun)
	}
	a.document = struct {
		Removed    []prune.Build `json:"removed"`
		CacheFreed int64         `json:"cacheBytesFreed"`
		DryRun     bool          `json:"dryRun"`
	}{append([]prune.Build{}, removed...), freed, flags.DryRun}
	a.result(func(to io.Writer) {
		for _, build := range removed {
			fmt.Fprintf(to, "%s\t%s\n", build.Node, build.Ref.Short())
		}
		verb := map[bool]string{true: "Would remove", false: "Removed"}[flags.DryRun]
		fmt.Fprintf(to, "%s %s from the nodes, and %s from the cache\n", verb, count(len(removed), "build"), formatSize(freed))
	})
	return err
}

// pruneNodes returns the builds that it chose. It looks only at the repositories of these images, if there are any.
func pruneNodes(ctx context.Context, s *site, flags loadFlags, images []loaders.ImageReport) (removed []prune.Build, _ error) {
	var repositories []string
	for _, each := range images {
		repositories = append(repositories, each.Name.Repository())
	}
	inventories, listErr := inventoriesOf(ctx, s)
	use, err := prune.ReadUse(ctx, s.api) // Last, so that it is as fresh as can be.
	if err != nil {
		return nil, err
	}
	for _, each := range images {
		use.Spare(each.Ref) // It may be an older build that is wanted again, and that nothing names yet.
	}
	names := map[string][]string{}
	for _, node := range inventories {
		var builds []prune.Build
		builds, names[node.Node] = prune.Choose(node, use, flags.keep, repositories)
		removed = append(removed, builds...)
	}
	if !flags.DryRun {
		err = s.loader.Remove(ctx, names)
	}
	return removed, errors.Join(listErr, err)
}

// pruneAfterLoad only warns, since the load itself has succeeded.
func (a *app) pruneAfterLoad(ctx context.Context, s *site, flags loadFlags, images []loaders.ImageReport) {
	// What nodes pull from a registry is the kubelet's to collect.
	images = slices.DeleteFunc(slices.Clone(images), func(each loaders.ImageReport) bool { return each.Source != "" })
	if !flags.prunes || flags.DryRun || len(images) == 0 {
		return
	}
	defer a.timed("prune")()
	if _, err := pruneNodes(ctx, s, flags, images); err != nil && ctx.Err() == nil {
		a.warn("older builds were not pruned: %s", err)
	}
}
