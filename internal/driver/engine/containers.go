package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"
)

// Container is one of the engine's containers.
type Container struct {
	ID     string
	Name   string
	Labels map[string]string // May hold secrets: never print them all.

	// Only Containers gives these.
	Created    time.Time
	HasStarted bool

	// Only Engine.Container gives these.
	Image   string            // Its ID.
	Volumes map[string]string // Their names, by where they are mounted.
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
		containers = append(containers, Container{
			ID: item.ID, Name: ownName(item), Labels: item.Labels,
			Created: time.Unix(item.Created, 0), HasStarted: item.State != container.StateCreated,
		})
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
	found := &Container{
		ID: inspected.Container.ID, Name: strings.TrimPrefix(inspected.Container.Name, "/"),
		Image: inspected.Container.Image, Volumes: map[string]string{},
	}
	for _, each := range inspected.Container.Mounts {
		if each.Type == mount.TypeVolume {
			found.Volumes[each.Destination] = each.Name
		}
	}
	if inspected.Container.Config != nil {
		found.Labels = inspected.Container.Config.Labels
	}
	return found, nil
}

// RemoveContainer kills and removes a container, with the volumes that it has made for itself.
func (e *Engine) RemoveContainer(ctx context.Context, id string) error {
	_, err := e.api.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if err != nil && !errdefs.IsNotFound(err) {
		return e.failure("remove container "+id, err)
	}
	return nil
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
