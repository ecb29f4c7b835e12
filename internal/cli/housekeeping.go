package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/local"
	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/internal/prune"
	"github.com/devload/devload/internal/record"
	"github.com/devload/devload/pkg/loaders"
)

func (a *app) imagesCommand() *cobra.Command {
	var flags loadFlags
	command := &cobra.Command{
		Use:     "images",
		Short:   "List what devload has put on which node",
		Example: "  devload images\n  devload images --context kind-dev -o json",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.runImages(command.Context(), flags) },
	}
	flags.registerRoute(command.Flags())
	return command
}

type listedBuild struct {
	prune.Build
	// Local is "same" or "differs", by what this machine has under its name, or "absent".
	Local string `json:"local"`
}

func (a *app) runImages(ctx context.Context, flags loadFlags) error {
	s, err := a.reach(ctx, flags)
	if err != nil {
		return err
	}
	defer s.loader.Close()
	var use prune.Use
	if s.api == nil {
		a.warn("without the API server, no image shows as in use")
	} else if use, err = prune.ReadUse(ctx, s.api); err != nil {
		return err
	}
	here := local.List(ctx, a.recordedBuilds())
	defer here.Close()
	inventories, err := inventoriesOf(ctx, s)
	listed := []listedBuild{}
	for _, node := range inventories {
		for _, build := range prune.Builds(node, use) {
			listed = append(listed, listedBuild{build, compareLocal(ctx, here, build)})
			a.ref(build.Ref)
		}
	}
	a.document = map[string][]listedBuild{"images": listed}
	a.result(func(to io.Writer) {
		fmt.Fprintln(to, "NODE\tIMAGE\tID\tSIZE\tAGE\tSTATE\tIN USE\tLOCAL")
		for _, each := range listed {
			printBuild(to, each)
		}
	})
	return err
}

func compareLocal(ctx context.Context, here *local.Images, build prune.Build) string {
	state := "absent"
	for name := range here.Names {
		if name.Repository() != build.Ref.Repository() || len(build.Names) > 0 && name != build.Names[0] {
			continue
		}
		if here.Matches(ctx, name, build.ID.String(), build.Ref) {
			return "same"
		}
		state = "differs"
	}
	return state
}

func printBuild(to io.Writer, build listedBuild) {
	name, age, state := build.Ref, "-", "current"
	if len(build.Names) > 0 {
		name = build.Names[0]
	}
	if !build.Loaded.IsZero() {
		age = strings.ToLower(units.HumanDuration(time.Since(build.Loaded)))
	}
	if build.Superseded {
		state = "superseded"
	}
	if build.Pinned {
		state += ", pinned"
	}
	fmt.Fprintf(to, "%s\t%s\t%.12s\t%s\t%s\t%s\t%s\t%s\n", build.Node, name.Short(), strings.TrimPrefix(build.ID.String(), "sha256:"),
		formatSize(build.Size), age, state, map[bool]string{true: "yes", false: "no"}[build.InUse], build.Local)
}

// inventoriesOf returns those of the nodes that answered, and the failures of the rest.
func inventoriesOf(ctx context.Context, s *site) (answered []loaders.Inventory, _ error) {
	var failures []error
	for _, node := range s.loader.Inventories(ctx) {
		if node.Err != nil {
			failures = append(failures, fmt.Errorf("list the images on %s: %w", node.Node, node.Err))
		} else {
			answered = append(answered, node)
		}
	}
	return answered, problem.NodeFailed.Default(errors.Join(failures...))
}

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
	flags.prunes = true
	s, err := a.reach(ctx, flags)
	if err != nil {
		return err
	}
	defer s.loader.Close()
	removed, err := pruneNodes(ctx, s, flags, nil)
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

// pruneNodes looks only at the repositories of these images, if there are any.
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
	if !flags.prunes || flags.DryRun || len(images) == 0 || images[0].Source != "" {
		return // What nodes pull from a registry is the kubelet's to collect.
	}
	defer a.timed("prune")()
	if _, err := pruneNodes(ctx, s, flags, images); err != nil && ctx.Err() == nil {
		a.warn("older builds were not pruned: %s", err)
	}
}
