package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/devload/devload/internal/dev/control"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

func (a *app) waitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "wait [NAME...]",
		Short: "Beside a running dev, wait until pods run the files that are on disk now",
		Long: "Beside a running dev of this project, wait until pods run the files that are on disk now.\n\n" +
			"It exits 1 with the reason if their build or rollout fails, or if no dev is running.",
		Example:           "  devload wait && curl localhost:8080\n  devload wait api --timeout 2m -o json",
		ValidArgsFunction: a.completeProjectImages,
		RunE: func(command *cobra.Command, names []string) error {
			return a.runWait(command.Context(), names)
		},
	}
}

func (a *app) runWait(ctx context.Context, names []string) error {
	done := event.StartTask(ctx, "waiting for dev")
	images, err := control.Wait(ctx, a.options, names)
	done()
	a.document = map[string][]control.Image{"images": append([]control.Image{}, images...)}
	if err != nil {
		return err
	}
	for _, each := range images {
		a.line("%s", describeWaited(each))
		if each.Ref != "" {
			a.ref(image.Name(each.Ref))
		}
	}
	return nil
}

func describeWaited(each control.Image) string {
	name := image.Name(each.Name).Short()
	switch {
	case each.State == event.StateIdle:
		return name + " is up to date, and no pod runs it"
	case len(each.Ports) > 0:
		return fmt.Sprintf("%s is %s on %s", name, each.State, strings.Join(each.Ports, ", "))
	}
	return fmt.Sprintf("%s is %s", name, each.State)
}
