package prune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload/nodestate"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
	"github.com/devload/devload/pkg/loaders/access"
)

// Result is what a prune removed, or in a dry run, would remove.
type Result struct {
	Removed []Build `json:"removed"`
	// Kept are the builds that --all would remove if they were not in use.
	Kept              []Build  `json:"kept,omitempty"`
	RemovedFromEngine []string `json:"removedFromEngine,omitempty"`

	Freed       int64 `json:"bytesFreed"` // It is the sum of the next three.
	NodesFreed  int64 `json:"nodeBytesFreed"`
	EngineFreed int64 `json:"engineBytesFreed"`
	CacheFreed  int64 `json:"cacheBytesFreed"`
	// Unmeasured are the nodes that NodesFreed leaves out, since they cannot say what a removal frees.
	Unmeasured []string `json:"unmeasuredNodes,omitempty"`
	DryRun     bool     `json:"dryRun"`
}

// Run removes the builds that the policy chooses, and fills in the nodes' part of the result.
// After an error, the result still holds what was done.
//
// isFinished reports whether an image was asked for and the cluster has no more use for it.
// It is nil if the removal has failed, but not if a node has only failed to list its images.
func Run(
	ctx context.Context, loader *loaders.Loader, api *kube.Client, policy Policy, dryRun bool,
) (_ *Result, isFinished func(image.Name) bool, _ error) {
	result := &Result{Removed: []Build{}, DryRun: dryRun}
	nodes, listErr := inventories(ctx, loader.Connections())
	policy.Filter = policy.Filter.resolve(ctx, nodes)
	p := &plan{nodes: nodes, policy: policy}
	err := p.readUse(ctx, api)
	if err == nil {
		err = p.carryOut(ctx, loader, result)
	}
	if err != nil {
		return result, nil, errors.Join(listErr, err)
	}
	return result, p.isFinished, listErr
}

// restPerKind keeps a loop's prunes to about ten requests a second, however many custom kinds a cluster has.
const restPerKind = 100 * time.Millisecond

// AfterLoad removes the older builds of these images, except for the newest keep of each. It only warns of
// a failure, since the load itself has succeeded. A loop should wait for rest before its next call.
//
// It may run beside a load. It ends early once yield is closed, so that the load need not wait for it.
func AfterLoad(
	ctx context.Context, loader *loaders.Loader, api *kube.Client,
	images []loaders.ImageReport, keep int, yield <-chan struct{},
) (rest time.Duration) {
	// The kubelet collects what nodes have pulled from a registry.
	images = slices.DeleteFunc(slices.Clone(images), func(each loaders.ImageReport) bool { return each.Source != "" })
	if len(images) == 0 {
		return 0
	}
	defer event.StartStep(ctx, "", "prune")()
	nodes, listErr := inventories(ctx, loader.Connections())
	p := &plan{nodes: nodes, policy: Policy{Keep: keep}}
	for _, each := range images {
		p.policy.Filter = p.policy.Filter.withRepository(each.Name)
		p.use.spare(each.Ref) // It may be an older build that is wanted again, and that nothing names yet.
	}
	err := p.readUse(ctx, api)
	if err == nil {
		_, names := p.choose()
		err = nodestate.Remove(ctx, loader.Connections(), nodes, names, yield)
	}
	switch {
	case ctx.Err() != nil:
	case apierrors.IsForbidden(err):
		event.WarnOncef(ctx, "older builds are not pruned: %s", err)
	case cmp.Or(listErr, err) != nil:
		event.Warnf(ctx, "older builds were not pruned: %s", errors.Join(listErr, err))
	}
	return time.Duration(p.customKinds) * restPerKind
}

// plan is what one prune knows.
type plan struct {
	nodes       []nodestate.Inventory
	policy      Policy
	use         Use
	customKinds int // This many kinds were searched.
}

// choose returns the choices and the names to delete, by node. names leaves out the nodes that have none.
func (p *plan) choose() (choices map[string]nodeChoice, names map[string][]string) {
	choices, names = map[string]nodeChoice{}, map[string][]string{}
	for _, node := range p.nodes {
		choice := chooseOn(node, &p.use, p.policy)
		choices[node.Node] = choice
		if len(choice.Names) > 0 {
			names[node.Node] = choice.Names
		}
	}
	return choices, names
}

// isFinished reports whether an image was asked for, and the cluster has no more use for it.
func (p *plan) isFinished(name image.Name) bool {
	choices, _ := p.choose()
	for _, choice := range choices {
		if slices.ContainsFunc(choice.Kept, func(kept Build) bool { return slices.Contains(kept.Names, name) }) {
			return false
		}
	}
	return p.policy.Filter.takesName(name) && p.use.userOf(name) == ""
}

// carryOut removes what the plan chooses, and adds what has gone to the result.
func (p *plan) carryOut(ctx context.Context, loader *loaders.Loader, result *Result) (err error) {
	connections := loader.Connections()
	choices, names := p.choose()
	holdings := nodestate.Holdings(ctx, connections, names)
	if len(names) > 0 && !result.DryRun {
		err = nodestate.Remove(ctx, connections, p.nodes, names, nil)
		// A node may have failed, or a load may have made one of the builds current again.
		for _, after := range nodestate.Inventories(ctx, connections) {
			choices[after.Node] = choices[after.Node].confirmed(after)
		}
	}
	for _, node := range p.nodes {
		choice := choices[node.Node]
		result.Removed, result.Kept = append(result.Removed, choice.Removed...), append(result.Kept, choice.Kept...)
		result.NodesFreed += holdings[node.Node].FreedBy(choice.Names)
		if holdings[node.Node] == nil && len(choice.Names) > 0 {
			result.Unmeasured = append(result.Unmeasured, node.Node)
		}
	}
	return err
}

// readUse looks at every namespace, since all share the nodes.
// It runs after the nodes were listed, so that its answer is as fresh as possible.
func (p *plan) readUse(ctx context.Context, api *kube.Client) error {
	err := p.use.readWorkloads(ctx, api, "")
	// The search of the rest is costly, and needless if the workloads need every build.
	if _, names := p.choose(); err == nil && (len(names) > 0 || p.policy.All) {
		p.customKinds, err = p.use.readTheRest(ctx, api, "")
	}
	if err == nil && p.customKinds > 0 {
		err = p.use.readWorkloads(ctx, api, "") // They may have changed during the search.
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

// inventories returns the inventory of each node that answered, and the failures of the other nodes.
func inventories(ctx context.Context, nodes *access.Cluster) ([]nodestate.Inventory, error) {
	var answered []nodestate.Inventory
	var failures []error
	for _, node := range nodestate.Inventories(ctx, nodes) {
		if node.Err != nil {
			failures = append(failures, fmt.Errorf("list the images on %s: %w", node.Node, node.Err))
		} else {
			answered = append(answered, node)
		}
	}
	return answered, problem.NodeFailed.Default(errors.Join(failures...))
}
