package session

import (
	"context"
	"errors"
	"time"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/internal/workload/prune"
	"github.com/devload/devload/pkg/loaders"
)

// Prune removes superseded builds of the named images from the nodes. With no name, it takes every image, and trims
// the caches too. With all, it also removes the named images' current builds, and what devload has left of them
// on this machine.
// The result is nil only if the cluster was not reached. After any other error, it holds what was done.
func (s *Session) Prune(ctx context.Context, names []string, all bool) (*prune.Result, error) {
	filter, err := prune.ParseFilter(names)
	if err != nil {
		return nil, err
	}
	if err := s.ConnectToLook(ctx, names); err != nil {
		return nil, err
	}
	api, err := s.API("a prune")
	if err != nil {
		return nil, err
	}
	policy := prune.Policy{Filter: filter, Keep: s.options.Keep, All: all}
	pruned, isFinished, err := prune.Run(ctx, s.loader, api, policy, s.options.Load.DryRun)
	if all && isFinished != nil {
		freed, forgetErr := s.forgetBuilds(ctx, isFinished, pruned.DryRun)
		pruned.RemovedFromEngine, pruned.EngineFreed, pruned.CacheFreed = freed.Images, freed.Engine, freed.Cache
		err = errors.Join(err, forgetErr)
	}
	if store, cacheErr := cache.Default(); cacheErr == nil && len(names) == 0 {
		pruned.CacheFreed = store.Trim(0, record.CachedBlobs(store), pruned.DryRun)
		pruned.EngineFreed = s.freeWarmCaches(ctx, record.All(), pruned.DryRun)
	}
	pruned.Freed = pruned.NodesFreed + pruned.EngineFreed + pruned.CacheFreed
	return pruned, err
}

// PruneAfterLoad is prune.AfterLoad, if the options ask for a prune. The session must be connected.
func (s *Session) PruneAfterLoad(
	ctx context.Context, images []loaders.ImageReport, yield <-chan struct{},
) (rest time.Duration) {
	if !s.options.Prune || s.options.Load.DryRun {
		return 0
	}
	api, _ := s.clients.API() // Detection has opened it.
	return prune.AfterLoad(ctx, s.loader, api, images, s.options.Keep, yield)
}
