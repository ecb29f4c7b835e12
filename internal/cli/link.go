package cli

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cli/link"
)

func (a *app) linkCommand() *cobra.Command {
	var removes bool
	command := &cobra.Command{
		Use:   "link FOLDER [kind|k3d|minikube...]",
		Short: "Make links that let devload do the loads of kind, k3d and minikube",
		Long: "Make links that let devload do the loads of kind, k3d and minikube.\n\n" +
			"Put FOLDER first on PATH. With no tool named, each one that is installed gets a link.\n" +
			"No file but a link to devload is ever replaced or removed.",
		Example: "  devload link ~/.devload/bin\n  devload link ~/.devload/bin --remove",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			folder, tools, err := readLinkArguments(args)
			switch {
			case err != nil:
				return err
			case removes:
				return a.removeLinks(folder, tools)
			}
			return a.createLinks(folder, tools)
		},
	}
	command.Flags().BoolVar(&removes, "remove", false, "remove the links")
	return command
}

func readLinkArguments(args []string) (folder string, tools []link.Tool, err error) {
	if _, isTool := link.Named(args[0]); isTool || args[0] == "" {
		return "", nil, problem.Usage.Errorf("name the folder first, as in `devload link ~/.devload/bin kind`")
	}
	for _, name := range args[1:] {
		tool, isTool := link.Named(name)
		if !isTool {
			return "", nil, problem.Usage.Errorf("there is no link for %q; name kind, k3d or minikube", name)
		}
		tools = append(tools, tool)
	}
	folder, err = filepath.Abs(args[0])
	return folder, tools, err
}

func (a *app) createLinks(folder string, tools []link.Tool) error {
	if len(tools) == 0 {
		tools = link.Installed()
	}
	if len(tools) == 0 {
		return problem.Usage.Errorf("none of kind, k3d and minikube is on PATH; name one after the folder")
	}
	made, err := link.Create(folder, tools)
	a.showLinks("Linked", made)
	isHidden := func(tool link.Tool) bool { return !tool.IsFirstOnPath() }
	if err == nil && slices.ContainsFunc(tools, isHidden) {
		a.inform("The links take effect once %s is first on PATH", folder)
	}
	return err
}

func (a *app) removeLinks(folder string, tools []link.Tool) error {
	if len(tools) == 0 {
		tools = link.Tools()
	}
	removed, spared, err := link.Remove(folder, tools)
	for _, path := range spared {
		a.warn("%s stays, since it is not a link to devload", path)
	}
	if len(removed) == 0 && err == nil {
		a.inform("There is no link to devload in %s", folder)
	}
	a.showLinks("Removed", removed)
	return err
}

func (a *app) showLinks(verb string, paths []string) {
	a.document = map[string][]string{"links": append([]string{}, paths...)}
	a.result(func(to io.Writer) {
		for _, path := range paths {
			fmt.Fprintln(to, verb, path)
		}
	})
}
