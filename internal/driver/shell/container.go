package shell

import (
	"context"

	"github.com/devload/devload/internal/driver/engine"
)

// Container reaches a node that is a container, through the Engine API.
func Container(docker *engine.Engine, name string) Starter {
	return func(ctx context.Context) (Process, error) {
		return docker.Exec(ctx, name, "sh")
	}
}
