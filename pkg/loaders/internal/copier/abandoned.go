package copier

import (
	"context"
	"time"

	"github.com/devload/devload/internal/base/owner"
	"github.com/devload/devload/internal/driver/engine"
)

// The engine removes a helper once it has ended, and a helper ends with its caller. So only a caller that is killed
// between a helper's creation and its start leaves a container behind.

// ownerLabel is on each helper, and names the process that made it.
const ownerLabel = "dev.devload.helper"

// slowestStart is how long a helper of another machine's process may take to start.
const slowestStart = 5 * time.Minute

// removeAbandoned leaves what it cannot remove to the next load.
func removeAbandoned(ctx context.Context, docker *engine.Engine) {
	helpers, _ := docker.Containers(ctx, ownerLabel)
	for _, helper := range helpers {
		isAbandoned := owner.HasEnded(helper.Labels[ownerLabel]) || time.Since(helper.Created) > slowestStart
		if !helper.HasStarted && isAbandoned {
			_ = docker.RemoveContainer(ctx, helper.ID)
		}
	}
}
