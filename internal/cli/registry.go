package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/internal/workload/ownregistry"
)

func (a *app) registryCommand() *cobra.Command {
	var serverImage string
	up := &cobra.Command{
		Use:     "up",
		Short:   "Start a registry in the cluster, for `devload load --via registry`",
		Example: "  devload registry up && devload load --via registry",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.runRegistryUp(command.Context(), serverImage)
		},
	}
	a.registerAccess(up.Flags()) // It loads the registry's own image.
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

func (a *app) runRegistryUp(ctx context.Context, serverImage string) error {
	if err := a.needNodes(); err != nil {
		return err
	}
	s := session.New(a.options)
	defer s.Close()
	api, err := s.WritableAPI(ctx, "a registry")
	if err != nil {
		return err
	}
	if serverImage == "" {
		serverImage = ownregistry.Image(ctx, api)
	} else if _, err := image.ParseName(serverImage); err != nil {
		return err
	}
	if err := s.LoadIfHere(ctx, serverImage); err != nil {
		a.warn("nodes will have to pull the registry's image: %s", err)
	}
	done := event.StartTask(ctx, "starting the registry")
	advertised, err := ownregistry.Up(ctx, api, serverImage)
	done()
	if err != nil {
		return err
	}
	if !advertised {
		a.warn("the ConfigMap %s/%s is someone else's and was left alone; "+
			"devload prefers its own registry while that is up", registry.HostingNamespace, registry.HostingName)
	}
	return a.showRegistryStatus(ctx, s)
}

func (a *app) runRegistryStatus(ctx context.Context) error {
	s := session.New(a.options)
	defer s.Close()
	return a.showRegistryStatus(ctx, s)
}

func (a *app) showRegistryStatus(ctx context.Context, s *session.Session) error {
	cluster, err := s.ClusterWithAPI(ctx, "a registry")
	if err != nil {
		return err
	}
	status, err := ownregistry.Find(ctx, s.Clients(), cluster)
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
	s := session.New(a.options)
	defer s.Close()
	api, err := s.WritableAPI(ctx, "a registry")
	if err != nil {
		return err
	}
	done := event.StartTask(ctx, "removing the registry")
	err = ownregistry.Down(ctx, api)
	done()
	if err != nil {
		return err
	}
	a.result(func(to io.Writer) { fmt.Fprintln(to, "The cluster has no registry of devload's now") })
	return nil
}
