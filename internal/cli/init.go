package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/app/project"
)

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write a commented devload.yaml for the images found here",
		Long: "Write a commented devload.yaml from this folder's skaffold.yaml, Dockerfiles or Go programs. " +
			"It never overwrites.",
		Example: "  devload init",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			path := cmp.Or(a.file, project.FileName)
			project, err := project.Init(path)
			if err == nil {
				a.document = map[string]string{"file": path}
				a.line("Wrote %s with %s; check that the names are those in your manifests",
					path, count(len(project.Targets), "image"))
			}
			return err
		},
	}
}
