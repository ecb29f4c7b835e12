package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/app/session"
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

func (a *app) runImages(ctx context.Context, flags loadFlags) error {
	a.warnOfRegistryRoute(flags)
	s := a.newSession(flags)
	defer s.Close()
	listed, err := s.Images(ctx)
	if listed == nil {
		return err
	}
	for _, each := range listed {
		a.ref(each.Ref)
	}
	a.document = map[string][]session.ListedBuild{"images": listed}
	a.result(func(to io.Writer) {
		fmt.Fprintln(to, "NODE\tIMAGE\tID\tSIZE\tAGE\tSTATE\tIN USE\tLOCAL")
		for _, each := range listed {
			printBuild(to, each)
		}
	})
	return err
}

func printBuild(to io.Writer, listed session.ListedBuild) {
	name, age, state := listed.Ref, "-", "current"
	if len(listed.Names) > 0 {
		name = listed.Names[0]
	}
	if !listed.Loaded.IsZero() {
		age = strings.ToLower(units.HumanDuration(time.Since(listed.Loaded)))
	}
	if listed.Superseded {
		state = "superseded"
	}
	if listed.Pinned {
		state += ", pinned"
	}
	inUse := "no"
	if listed.InUse {
		inUse = "yes"
	}
	id := strings.TrimPrefix(listed.ID.String(), "sha256:")
	fmt.Fprintf(to, "%s\t%s\t%.12s\t%s\t%s\t%s\t%s\t%s\n",
		listed.Node, name.Short(), id, formatSize(listed.Size), age, state, inUse, listed.Local)
}
