package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// Container is one of the engine's containers.
type Container struct {
	ID     string
	Name   string
	Labels map[string]string // May hold secrets: never print them all.
}

// Containers lists the containers, running or not, that carry a label, sorted by name.
func (e *Engine) Containers(ctx context.Context, label string) ([]Container, error) {
	ctx, done := e.supervised(ctx)
	defer done()
	options := client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", label)}
	listed, err := e.api.ContainerList(ctx, options)
	if err != nil {
		return nil, e.failure("list containers", err)
	}
	containers := make([]Container, 0, len(listed.Items))
	for _, item := range listed.Items {
		containers = append(containers, Container{ID: item.ID, Name: ownName(item), Labels: item.Labels})
	}
	slices.SortFunc(containers, func(a, b Container) int { return strings.Compare(a.Name, b.Name) })
	return containers, nil
}

// Container looks one up by its name or ID, which also finds those that a listing hides. It is nil if there is none.
func (e *Engine) Container(ctx context.Context, name string) (*Container, error) {
	ctx, done := e.supervised(ctx)
	defer done()
	inspected, err := e.api.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	if errdefs.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, e.failure("look up container "+name, err)
	}
	found := &Container{ID: inspected.Container.ID, Name: strings.TrimPrefix(inspected.Container.Name, "/")}
	if inspected.Container.Config != nil {
		found.Labels = inspected.Container.Config.Labels
	}
	return found, nil
}

// System is the machine that an engine's containers run on.
type System struct {
	Hostname string
	Name     string // The name of its operating system.
}

// System describes the machine that the engine runs on.
func (e *Engine) System(ctx context.Context) (System, error) {
	ctx, done := e.supervised(ctx)
	defer done()
	answer, err := e.api.Info(ctx, client.InfoOptions{})
	if err != nil {
		return System{}, e.failure("ask for the engine's system", err)
	}
	return System{Hostname: answer.Info.Name, Name: answer.Info.OperatingSystem}, nil
}

// ownName skips the extra names that Docker's --link gives a container, such as /web/db.
func ownName(item container.Summary) string {
	for _, name := range item.Names {
		name = strings.TrimPrefix(name, "/")
		if !strings.Contains(name, "/") {
			return name
		}
	}
	return item.ID
}
