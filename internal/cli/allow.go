package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/session"
)

func (a *app) allowCommand() *cobra.Command {
	var remove bool
	command := &cobra.Command{
		Use:   "allow",
		Short: "Let devload write to this cluster, though it is not on this machine",
		Long: "Let devload write to this cluster, though it is not on this machine.\n\n" +
			"A remote development cluster looks the same as production, " +
			"so devload refuses both until you allow one.\n" +
			"It records the cluster's identity in your own configuration, not the context's name.",
		Example: "  devload allow\n  devload allow --context lab --remove",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.runAllow(command.Context(), !remove) },
	}
	command.Flags().BoolVar(&remove, "remove", false, "take the permission back")
	return command
}

func (a *app) runAllow(ctx context.Context, allowed bool) error {
	s := session.New(a.options)
	defer s.Close()
	entry, path, err := s.SetAllowed(ctx, allowed)
	if err != nil {
		return err
	}
	a.document = struct {
		Context  string `json:"context"`
		Identity string `json:"identity"`
		Allowed  bool   `json:"allowed"`
	}{entry.Context, entry.Identity, allowed}
	verb := "may not"
	if allowed {
		verb = "may now"
	}
	a.result(func(to io.Writer) {
		fmt.Fprintf(to, "devload %s write to the cluster of context %s at %s (recorded in %s)\n",
			verb, entry.Context, entry.Server, path)
	})
	return nil
}
