package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/app/ownregistry"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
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
	flags.registerAccess(up.Flags(), usualPatience) // It loads the registry's own image.
	up.Flags().StringVar(&serverImage, "image", "", "run this `IMAGE` of CNCF Distribution (default "+ownregistry.DefaultImage+", or the one that runs)")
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

// guardedAPI returns the API server of a cluster that devload may write to.
func (a *app) guardedAPI(ctx context.Context, options loaders.Options) (*kube.Client, *loaders.Loader, error) {
	api, err := a.api("a registry")
	if err != nil {
		return nil, nil, err
	}
	loader, err := a.findAndConnect(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	if err := loader.MayWrite(ctx); err != nil {
		loader.Close()
		return nil, nil, err
	}
	return api, loader, nil
}

func (a *app) runRegistryUp(ctx context.Context, flags loadFlags, serverImage string) error {
	if err := flags.needNodes(); err != nil {
		return err
	}
	api, loader, err := a.guardedAPI(ctx, flags.Options)
	if err != nil {
		return err
	}
	defer loader.Close()
	if serverImage == "" {
		serverImage = ownregistry.Image(ctx, api)
	} else if _, err := image.ParseName(serverImage); err != nil {
		return err
	}
	if images, err := image.Open(ctx, image.Options{}, image.Source{From: serverImage}); err == nil {
		if _, err := loader.Load(ctx, images.Images); err != nil {
			a.warn("nodes will have to pull the registry's image: %s", err)
		}
		images.Close()
	}
	_, done := a.spin("starting the registry")
	advertised, err := ownregistry.Up(ctx, api, serverImage)
	if done(); err != nil {
		return err
	}
	if !advertised {
		a.warn("the ConfigMap %s/%s is someone else's and was left alone; devload prefers its own registry while that is up", registry.HostingNamespace, registry.HostingName)
	}
	return a.runRegistryStatus(ctx)
}

func (a *app) runRegistryStatus(ctx context.Context) error {
	api, err := a.api("a registry")
	if err != nil {
		return err
	}
	cluster, err := a.findCluster(ctx)
	if err != nil {
		return err
	}
	var status struct {
		*detect.Registry
		*ownregistry.State
	}
	if status.Registry, err = detect.FindRegistry(ctx, cluster); err != nil {
		return err
	}
	if status.Namespace == registry.OwnNamespace {
		state, err := ownregistry.Status(ctx, api)
		if status.State = &state; err != nil {
			return err
		}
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
	if status.State != nil && !status.Ready() {
		return problem.RegistryUnreachable.Errorf("the registry is not ready; run `devload registry up`. %s", status.Trouble)
	}
	return nil
}

func (a *app) runRegistryDown(ctx context.Context) error {
	api, loader, err := a.guardedAPI(ctx, loaders.Options{})
	if err != nil {
		return err
	}
	loader.Close()
	_, done := a.spin("removing the registry")
	left, err := ownregistry.Down(ctx, api)
	if done(); left != "" {
		a.warn("%s", left)
	}
	if err == nil {
		a.result(func(to io.Writer) { fmt.Fprintln(to, "The cluster has no registry of devload's now") })
	}
	return err
}
