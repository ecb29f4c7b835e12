package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/project"
)

func (a *app) initCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "init",
		Short: "Write a commented devload.yaml for the images and manifests found here",
		Long: "Write a commented devload.yaml from this folder's skaffold, compose or bake file,\n" +
			"or from the Dockerfiles and Go programs in it and below it. It never overwrites.\n\n" +
			"The images' names, the namespace and the command with which dev deploys come from the project's\n" +
			"chart, kustomization or plain manifests. init itself deploys nothing.",
		Example: "  devload init",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.runInit(command.Context()) },
	}
	a.registerProfiles(command.Flags())
	return command
}

func (a *app) runInit(ctx context.Context) error {
	options := a.options.Project()
	options.File = cmp.Or(options.File, project.FileName)
	names, err := project.Init(ctx, options)
	if err != nil {
		return err
	}
	a.document = map[string]string{"file": options.File}
	a.line("Wrote %s with %s; check that the names are those in your manifests",
		options.File, count(len(names), "image"))
	return nil
}
