package loaders

import (
	"context"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/internal/enginecopy"
	"github.com/devload/devload/pkg/loaders/publish"
)

// Push sends an image to the registry that its name has. No cluster takes part, so no pull is proved.
// Of the options, only CA and PlainHTTP apply.
func Push(ctx context.Context, source *image.Image, options Registry) error {
	return publish.Push(ctx, source, publish.Registry(options))
}

// ToEngine puts an image's first platform into the user's engine.
func ToEngine(ctx context.Context, source *image.Image) error {
	users, err := engine.Connect(ctx)
	if err != nil {
		return err
	}
	defer users.Close()
	return enginecopy.Put(ctx, users, source)
}
