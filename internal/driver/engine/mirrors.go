package engine

import (
	"context"

	"github.com/moby/moby/client"
)

// Mirrors returns the URLs that the engine tries before Docker Hub. It returns none if the engine does not answer.
func (e *Engine) Mirrors(ctx context.Context) []string {
	ctx, done := e.supervised(ctx)
	defer done()
	answer, err := e.api.Info(ctx, client.InfoOptions{})
	if err != nil || answer.Info.RegistryConfig == nil {
		return nil
	}
	return answer.Info.RegistryConfig.Mirrors
}
