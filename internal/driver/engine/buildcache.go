package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/moby/moby/client"
)

// RemoveCacheMounts removes the cache mounts of the engine's own builder whose IDs start with one of the prefixes.
// It returns their size. A mount that a build is using stays.
func (e *Engine) RemoveCacheMounts(ctx context.Context, prefixes []string, dryRun bool) (freed int64, _ error) {
	ctx, done := e.supervised(ctx)
	defer done()
	usage, err := e.api.DiskUsage(ctx, client.DiskUsageOptions{BuildCache: true, Verbose: true})
	if err != nil {
		return 0, e.failure("list the build cache", err)
	}
	for _, each := range usage.BuildCache.Items {
		// Only the description has a mount's own ID.
		_, id, _ := strings.Cut(each.Description, ` with id "/`)
		isChosen := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(id, prefix) })
		if !isChosen || each.Type != "exec.cachemount" || each.InUse {
			continue
		}
		if !dryRun {
			only := client.BuildCachePruneOptions{All: true, Filters: client.Filters{}.Add("id", each.ID)}
			if _, err := e.api.BuildCachePrune(ctx, only); err != nil {
				return freed, e.failure("prune the build cache", err)
			}
		}
		freed += each.Size
	}
	return freed, nil
}
