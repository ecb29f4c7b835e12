package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/internal/workload/prune"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
	"github.com/devload/devload/pkg/loaders/access"
)

// Pruned is what a prune removed, or in a dry run, would remove.
type Pruned struct {
	Removed []prune.Build `json:"removed"`
	// Kept are the builds that a prune of all was asked to remove, but that are in use.
	Kept              []prune.Build `json:"kept,omitempty"`
	RemovedFromEngine []string      `json:"removedFromEngine,omitempty"`

	Freed       int64 `json:"bytesFreed"` // The sum of the next three.
	NodesFreed  int64 `json:"nodeBytesFreed"`
	EngineFreed int64 `json:"engineBytesFreed"`
	CacheFreed  int64 `json:"cacheBytesFreed"`
	// Unmeasured are the nodes that NodesFreed leaves out, since they cannot say what a removal frees.
	Unmeasured []string `json:"unmeasuredNodes,omitempty"`
	DryRun     bool     `json:"dryRun"`
}

// Prune removes superseded builds from the nodes: those of the named images, or with no name, of every image.
// Only then does it trim the cache too. With all, it also removes the named images' current builds, and what devload
// has left of them on this machine.
// The result is nil only if the cluster was not reached; otherwise it holds what was done despite the error.
func (s *Session) Prune(ctx context.Context, names []string, all bool) (*Pruned, error) {
	s.observer = Relay{ctx}
	filter, err := prune.ParseFilter(names)
	if err != nil {
		return nil, err
	}
	if err := s.followToLook(ctx, names); err != nil {
		return nil, err
	}
	if err := s.Connect(ctx); err != nil {
		return nil, err
	}
	pruned := &Pruned{Removed: []prune.Build{}, DryRun: s.options.Load.DryRun}
	inventories, listErr := s.inventories(ctx)
	plan := prunePlan{nodes: inventories}
	plan.policy = prune.Policy{Filter: filter.Resolve(ctx, inventories), Keep: s.options.Keep, All: all}
	err = s.readUse(ctx, &plan)
	if err == nil {
		err = s.carryOut(ctx, &plan, pruned)
	}
	if all && err == nil {
		var freed forgotten
		freed, err = s.forgetBuilds(ctx, plan.isFinished, pruned.DryRun)
		pruned.RemovedFromEngine, pruned.EngineFreed, pruned.CacheFreed = freed.Images, freed.Engine, freed.Cache
	}
	if store, cacheErr := cache.Default(); cacheErr == nil && len(names) == 0 {
		pruned.CacheFreed = store.Trim(0, record.CachedBlobs(store), pruned.DryRun)
	}
	pruned.Freed = pruned.NodesFreed + pruned.EngineFreed + pruned.CacheFreed
	return pruned, errors.Join(listErr, err)
}

// carryOut removes what a plan chooses, and adds what has gone to the result.
func (s *Session) carryOut(ctx context.Context, plan *prunePlan, pruned *Pruned) (err error) {
	connections := s.loader.Connections()
	choices, names := plan.choose()
	holdings := connections.Holdings(ctx, names)
	if len(names) > 0 && !pruned.DryRun {
		err = s.loader.Remove(ctx, plan.nodes, names, nil)
		// A node may have failed, or a load may have made one of the builds current again.
		for _, after := range connections.Inventories(ctx) {
			choices[after.Node] = choices[after.Node].Confirmed(after)
		}
	}
	for _, node := range plan.nodes {
		choice := choices[node.Node]
		pruned.Removed, pruned.Kept = append(pruned.Removed, choice.Removed...), append(pruned.Kept, choice.Kept...)
		pruned.NodesFreed += holdings[node.Node].FreedBy(choice.Names)
		if holdings[node.Node] == nil && len(choice.Names) > 0 {
			pruned.Unmeasured = append(pruned.Unmeasured, node.Node)
		}
	}
	return err
}

// restPerKind keeps a loop's prunes to about ten requests a second, however many custom kinds a cluster has.
const restPerKind = 100 * time.Millisecond

// PruneAfterLoad removes the older builds of these images, if the options ask for that.
// It only warns of a failure, since the load itself has succeeded. A loop should rest before its next call.
//
// It may run beside a load. It ends early once yield is closed, so that the load need not wait for it.
func (s *Session) PruneAfterLoad(
	ctx context.Context, images []loaders.ImageReport, yield <-chan struct{},
) (rest time.Duration) {
	// What nodes pull from a registry is the kubelet's to collect.
	images = slices.DeleteFunc(slices.Clone(images), func(each loaders.ImageReport) bool { return each.Source != "" })
	if !s.options.Prune || s.options.Load.DryRun || len(images) == 0 {
		return 0
	}
	defer event.StartStep(ctx, "", "prune")()
	inventories, listErr := s.inventories(ctx)
	plan := prunePlan{nodes: inventories, policy: prune.Policy{Keep: s.options.Keep}}
	for _, each := range images {
		plan.policy.Filter = plan.policy.Filter.WithRepository(each.Name)
		plan.use.Spare(each.Ref) // It may be an older build that is wanted again, and that nothing names yet.
	}
	err := s.readUse(ctx, &plan)
	if err == nil {
		_, names := plan.choose()
		err = s.loader.Remove(ctx, inventories, names, yield)
	}
	switch {
	case ctx.Err() != nil:
	case apierrors.IsForbidden(err):
		event.WarnOncef(ctx, "older builds are not pruned: %s", err)
	case cmp.Or(listErr, err) != nil:
		event.Warnf(ctx, "older builds were not pruned: %s", errors.Join(listErr, err))
	}
	return time.Duration(plan.customKinds) * restPerKind
}

// prunePlan is what one prune knows.
type prunePlan struct {
	nodes       []access.Inventory
	policy      prune.Policy
	use         prune.Use
	customKinds int // How many were searched.
}

// choose returns the choices and the names to delete, by node. names leaves out the nodes that have none.
func (p *prunePlan) choose() (choices map[string]prune.Choice, names map[string][]string) {
	choices, names = map[string]prune.Choice{}, map[string][]string{}
	for _, node := range p.nodes {
		choice := prune.Choose(node, &p.use, p.policy)
		choices[node.Node] = choice
		if len(choice.Names) > 0 {
			names[node.Node] = choice.Names
		}
	}
	return choices, names
}

// isFinished reports whether an image was asked for, and the cluster has no more use for it.
func (p *prunePlan) isFinished(name image.Name) bool {
	choices, _ := p.choose()
	for _, choice := range choices {
		if slices.ContainsFunc(choice.Kept, func(kept prune.Build) bool { return slices.Contains(kept.Names, name) }) {
			return false
		}
	}
	return p.policy.Filter.TakesName(name) && p.use.UserOf(name) == ""
}

// readUse looks at every namespace, since all share the nodes. It comes after their listing, to be as fresh as can be.
func (s *Session) readUse(ctx context.Context, plan *prunePlan) error {
	api, err := s.API("a prune")
	if err != nil {
		return err
	}
	err = plan.use.ReadWorkloads(ctx, api, "")
	// The search of the rest is costly, and needless if the workloads need every build.
	if _, names := plan.choose(); err == nil && (len(names) > 0 || plan.policy.All) {
		plan.customKinds, err = plan.use.ReadTheRest(ctx, api, "")
	}
	if err == nil && plan.customKinds > 0 {
		err = plan.use.ReadWorkloads(ctx, api, "") // They may have changed during the search.
	}
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("context %q cannot see all that may name a build, "+
			"so run `devload prune` with one that can: %w", api.Context, err)
	case err != nil:
		return fmt.Errorf("find out which images are in use, in all namespaces: %w", err)
	}
	return nil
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
