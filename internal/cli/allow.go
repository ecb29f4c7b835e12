package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/app/config"
	"github.com/devload/devload/internal/base/problem"
)

func (a *app) allowCommand() *cobra.Command {
	var remove bool
	command := &cobra.Command{
		Use:   "allow",
		Short: "Let devload write to this cluster, though it is not on this machine",
		Long: "Let devload write to this cluster, though it is not on this machine.\n\n" +
			"Nothing tells a remote development cluster from production, so devload refuses both until you allow one.\n" +
			"It records the cluster's identity in your own configuration, not the context's name.",
		Example: "  devload allow\n  devload allow --context lab --remove",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.runAllow(command.Context(), !remove) },
	}
	command.Flags().BoolVar(&remove, "remove", false, "take the permission back")
	return command
}

func (a *app) runAllow(ctx context.Context, allowed bool) error {
	api, err := a.api("allow")
	if err != nil {
		return err
	}
	identity, err := api.Identity(ctx)
	if err != nil {
		return problem.ClusterUnreachable.Default(err)
	}
	path, err := config.SetAllowed(config.Allowance{Identity: identity, Context: api.Context, Server: api.Server()}, allowed)
	if err != nil {
		return err
	}
	a.document = struct {
		Context  string `json:"context"`
		Identity string `json:"identity"`
		Allowed  bool   `json:"allowed"`
	}{api.Context, identity, allowed}
	a.result(func(to io.Writer) {
		verb := map[bool]string{true: "may now", false: "may not"}[allowed]
		fmt.Fprintf(to, "devload %s write to the cluster of context %s at %s (recorded in %s)\n", verb, api.Context, api.Server(), path)
	})
	return nil
}
