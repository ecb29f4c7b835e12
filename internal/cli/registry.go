package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/workload/ownregistry"
)

func (a *app) registryCommand() *cobra.Command {
	var serverImage string
	var flags loadFlags
	up := &cobra.Command{
		Use:     "up",
		Short:   "Start a registry in the cluster, for `devload load --via registry`",
		Example: "  devload registry up && devload load --via registry",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.runRegistryUp(command.Context(), flags, serverImage)
		},
	}
	flags.registerAccess(up.Flags(), usualStallTimeout) // It loads the registry's own image.
	up.Flags().StringVar(&serverImage, "image", "",
		"run this `IMAGE` of CNCF Distribution (default "+ownregistry.DefaultImage+", or the one that runs)")
	parent := &cobra.Command{
		Use:     "registry",
		Short:   "Start, check or remove a registry in the cluster",
		Example: "  devload registry up\n  devload registry status",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return problem.Usage.Errorf("say what to do: `devload registry up`, `status` or `down`")
		},
	}
	parent.AddCommand(up, &cobra.Command{
		Use:     "status",
		Short:   "Show which registry the cluster has, and for devload's own, whether it is ready",
		Example: "  devload registry status -o json",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.runRegistryStatus(command.Context()) },
	}, &cobra.Command{
		Use:     "down",
		Short:   "Remove devload's registry and the images in it",
		Example: "  devload registry down",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.runRegistryDown(command.Context()) },
	})
	return parent
}

func (a *app) runRegistryUp(ctx context.Context, flags loadFlags, serverImage string) error {
	if err := flags.needNodes(); err != nil {
		return err
	}
	s := a.newSession(flags)
	defer s.Close()
	if err := s.RegistryUp(ctx, serverImage); err != nil {
		return err
	}
	return a.showRegistryStatus(ctx, s)
}

func (a *app) runRegistryStatus(ctx context.Context) error {
	s := a.newSession(loadFlags{})
	defer s.Close()
	return a.showRegistryStatus(ctx, s)
}

func (a *app) showRegistryStatus(ctx context.Context, s *session.Session) error {
	status, err := s.RegistryStatus(ctx)
	if status == nil {
		return err
	}
	a.document = status
	a.result(func(to io.Writer) {
		push := status.Push
		if push == "" {
			push = fmt.Sprintf("a port-forward to %s/%s", status.Namespace, status.Service)
		}
		fmt.Fprintf(to, "Found\t%s\nPush to\t%s\nPods name it\t%s\n", status.Evidence, push, status.Pull)
		if status.State != nil {
			fmt.Fprintf(to, "Ready on\t%d of %s\n", status.Relays, count(status.Nodes, "node"))
		}
	})
	return err
}

func (a *app) runRegistryDown(ctx context.Context) error {
	s := a.newSession(loadFlags{})
	defer s.Close()
	if err := s.RegistryDown(ctx); err != nil {
		return err
	}
	a.result(func(to io.Writer) { fmt.Fprintln(to, "The cluster has no registry of devload's now") })
	return nil
}
