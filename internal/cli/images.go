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

	"github.com/devload/devload/internal/app/local"
	"github.com/devload/devload/internal/app/prune"
	"github.com/devload/devload/internal/base/problem"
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
	a.warnOfRegistryRoute(flags)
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
