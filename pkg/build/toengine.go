package build

import (
	"context"

	"github.com/devload/devload/pkg/clients"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/internal/enginecopy"
)

// ToEngine copies a build's first platform into the user's engine, under the source's name.
// It does nothing for a build that is there already.
func ToEngine(ctx context.Context, built image.Source, options Options) error {
	if built.Kind() == image.EngineSource {
		return nil
	}
	shared, release := clients.OrNew(options.Clients, clients.Target{})
	defer release()
	users, err := shared.Engine(ctx)
	if err != nil {
		return err
	}
	opened, err := image.Open(ctx, options.Sources, built)
	if err != nil {
		return err
	}
	defer opened.Close()
	return enginecopy.Put(ctx, users, opened.Images[0])
}
