package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/devload/devload/internal/app/prune"
	"github.com/devload/devload/internal/app/record"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/cache"
	"github.com/devload/devload/internal/load/access"
	"github.com/devload/devload/internal/load/transfer"
	"github.com/devload/devload/pkg/loaders"
)

// Pruned is what a prune removed, or in a dry run, would remove.
type Pruned struct {
	Removed    []prune.Build `json:"removed"`
	CacheFreed int64         `json:"cacheBytesFreed"`
	DryRun     bool          `json:"dryRun"`
}

// Prune removes superseded builds from the nodes: those of the named images, or with no name, all.
// Only then does it trim the cache too.
// The result is nil only if the cluster was not reached; otherwise it holds what was done despite the error.
func (s *Session) Prune(ctx context.Context, names []string) (*Pruned, error) {
	filter, err := prune.ParseFilter(names)
	if err != nil {
		return nil, err
	}
	if err := s.Connect(ctx); err != nil {
		return nil, err
	}
	dryRun := s.options.Load.DryRun
	removed, err := s.pruneNodes(ctx, pruneRequest{filter: filter})
	if len(removed) > 0 && !dryRun {
		// A node may have failed, or a load may have made one of the builds current again.
		removed = prune.Gone(removed, s.loader.Connections().Inventories(ctx))
	}
	pruned := &Pruned{Removed: append([]prune.Build{}, removed...), DryRun: dryRun}
	if store, cacheErr := cache.Default(); cacheErr == nil && len(names) == 0 {
		pruned.CacheFreed = store.Trim(0, record.CachedBlobs(store), dryRun)
	}
	return pruned, err
}

// PruneAfterLoad removes the older builds of these images, if the options ask for that.
// It only warns of a failure, since the load itself has succeeded.
//
// It may run beside a load. It ends early once yield is closed, so that the load need not wait for it.
func (s *Session) PruneAfterLoad(ctx context.Context, images []loaders.ImageReport, yield <-chan struct{}) {
	// What nodes pull from a registry is the kubelet's to collect.
	images = slices.DeleteFunc(slices.Clone(images), func(each loaders.ImageReport) bool { return each.Source != "" })
	if !s.options.Prune || s.options.Load.DryRun || len(images) == 0 {
		return
	}
	defer s.startStep("prune")()
	request := pruneRequest{loaded: images, yield: yield}
	for _, each := range images {
		request.filter = request.filter.WithRepository(each.Name)
	}
	if _, err := s.pruneNodes(ctx, request); err != nil && ctx.Err() == nil {
		s.warn("older builds were not pruned: %s", err)
	}
}

type pruneRequest struct {
	filter prune.Filter
	loaded []loaders.ImageReport // The load that the prune follows, if any.
	yield  <-chan struct{}
}

// pruneNodes returns the builds that it chose.
func (s *Session) pruneNodes(ctx context.Context, request pruneRequest) ([]prune.Build, error) {
	api, err := s.API("a prune")
	if err != nil {
		return nil, err
	}
	inventories, listErr := s.inventories(ctx)
	use, err := prune.ReadUse(ctx, api) // This comes last, so that it is as fresh as can be.
	if err != nil {
		return nil, err
	}
	filter := request.filter
	if len(request.loaded) == 0 {
		filter = s.resolveFilter(filter, inventories)
	}
	for _, each := range request.loaded {
		use.Spare(each.Ref) // It may be an older build that is wanted again, and that nothing names yet.
	}
	var chosen []prune.Build
	names := map[string][]string{}
	for _, node := range inventories {
		builds, ofNode := prune.Choose(node, use, s.options.Keep, filter)
		chosen = append(chosen, builds...)
		names[node.Node] = ofNode
	}
	if !s.options.Load.DryRun {
		err = transfer.Remove(ctx, s.loader.Connections(), inventories, names, request.yield)
	}
	return chosen, errors.Join(listErr, err)
}

// resolveFilter warns of the names that no node has a build of.
func (s *Session) resolveFilter(filter prune.Filter, nodes []access.Inventory) prune.Filter {
	resolved, warnings := filter.Resolve(nodes)
	for _, warning := range warnings {
		s.warn("%s", warning)
	}
	return resolved
}

// inventories returns those of the nodes that answered, and the failures of the rest.
func (s *Session) inventories(ctx context.Context) ([]access.Inventory, error) {
	var answered []access.Inventory
	var failures []error
	for _, node := range s.loader.Connections().Inventories(ctx) {
		if node.Err != nil {
			failures = append(failures, fmt.Errorf("list the images on %s: %w", node.Node, node.Err))
		} else {
			answered = append(answered, node)
		}
	}
	return answered, problem.NodeFailed.Default(errors.Join(failures...))
}
