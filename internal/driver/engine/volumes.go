package engine

import (
	"context"

	"github.com/moby/moby/client"
)

// Volumes lists the volumes whose names hold the text.
func (e *Engine) Volumes(ctx context.Context, text string) (names []string, _ error) {
	ctx, done := e.supervised(ctx)
	defer done()
	listed, err := e.api.VolumeList(ctx, client.VolumeListOptions{Filters: client.Filters{}.Add("name", text)})
	if err != nil {
		return nil, e.failure("list volumes", err)
	}
	for _, volume := range listed.Items {
		names = append(names, volume.Name)
	}
	return names, nil
}

// CreateVolume makes an empty volume.
func (e *Engine) CreateVolume(ctx context.Context, name string) error {
	ctx, done := e.supervised(ctx)
	defer done()
	if _, err := e.api.VolumeCreate(ctx, client.VolumeCreateOptions{Name: name}); err != nil {
		return e.failure("create volume "+name, err)
	}
	return nil
}

// RemoveVolume deletes a volume that no container uses.
func (e *Engine) RemoveVolume(ctx context.Context, name string) error {
	ctx, done := e.supervised(ctx)
	defer done()
	if _, err := e.api.VolumeRemove(ctx, name, client.VolumeRemoveOptions{}); err != nil {
		return e.failure("remove volume "+name, err)
	}
	return nil
}
