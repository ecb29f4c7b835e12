// Package loaders puts images on a cluster's nodes.
//
// A load has one target for each image on each node. A target takes one of two ways:
//
//   - A transfer writes straight into the node's store; see transfer.go. The node gets only the layers that it lacks,
//     or only their changed files. The image's name moves last, so a failure leaves the name on the image that it had.
//   - The registry route pushes the image once and has each node pull it; see registry.go.
//
// To build and load a project as the commands do, see package devload.
package loaders

import (
	"context"
	"errors"
	"sync"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
	"github.com/devload/devload/pkg/loaders/internal/delta"
	"github.com/devload/devload/pkg/loaders/internal/upload"
)

// Loader keeps the connections to a cluster's nodes.
type Loader struct {
	cluster *access.Cluster
	options Options
	acquire func(context.Context, *access.Node) (connection, error)
	index   *delta.Index

	// These fields are shared by loads that overlap.
	names   claims
	claims  map[*access.Node]*claims
	traffic map[*access.Node]*traffic
	mounts  upload.Mounts
	ahead   ahead

	warnedOfLatest sync.Map // Its keys are names. dev would otherwise repeat the warning for every save.
}

// Load puts images on the cluster's nodes. With a nil error, a pod can start from
// each image on every node that the report calls loaded or present.
func Load(ctx context.Context, cluster *detect.Cluster, images []*image.Image, options Options) (*Report, error) {
	loader, err := Connect(ctx, cluster, options)
	if err != nil {
		return nil, err
	}
	defer loader.Close()
	return loader.Load(ctx, images)
}

// Connect checks the options and starts to reach the nodes, without waiting for
// them. A node that cannot be reached shows as a failure in Load.
func Connect(ctx context.Context, detected *detect.Cluster, options Options) (*Loader, error) {
	if options.Via == detect.ViaRegistry && options.Pin {
		return nil, problem.Usage.Errorf(
			"what nodes pull from a registry cannot be pinned, and they can pull it again; leave --pin out")
	}
	cluster, err := access.Connect(ctx, detected, options.Options)
	if err != nil {
		return nil, err
	}
	l := &Loader{
		cluster: cluster,
		options: options,
		acquire: acquire,
		index:   &delta.Index{ReadOnly: options.DryRun},
		claims:  map[*access.Node]*claims{},
		traffic: map[*access.Node]*traffic{},
		ahead:   ahead{asked: map[image.Name]context.CancelFunc{}, leases: map[*access.Node][]aheadLease{}},
	}
	for _, node := range cluster.Nodes {
		l.claims[node] = &claims{}
		l.traffic[node] = &traffic{}
	}
	return l, nil
}

// Connections returns the connections to the nodes, for work other than a load.
func (l *Loader) Connections() *access.Cluster { return l.cluster }

// MayWrite fails if the cluster is not on this machine and has not been allowed.
// Load checks that by itself; this is for what the caller writes through the API server.
func (l *Loader) MayWrite(ctx context.Context) error { return l.cluster.MayWrite(ctx) }

// Close ends the connections.
func (l *Loader) Close() {
	l.closeAhead()
	l.cluster.Close()
}

// Load is like the function Load. It may be called again, and from several goroutines. Up to four calls
// work on a node at once, and they take turns where they have the same name or would write the same layer.
// The report is never nil; one node's failure does not stop the others.
func (l *Loader) Load(ctx context.Context, images []*image.Image) (*Report, error) {
	turn, err := l.claimNames(ctx, images)
	if err != nil {
		return l.reportOf(nil), err
	}
	defer turn.release()

	var groups []*group
	var targets []*target
	for order, each := range images {
		l.warnOfLatest(ctx, each)
		var own []*target
		for _, node := range l.cluster.Nodes {
			own = append(own, newTarget(node, each, order, l.options.Platforms))
		}
		groups = append(groups, newGroup(each, own))
		targets = append(targets, own...)
	}
	direct, throughRegistry := l.chooseRoutes(ctx, pending(targets))
	l.transfer(ctx, direct)
	groups = regroup(groups, l.publish(ctx, throughRegistry))

	err = errors.Join(nodeFailures(groups), reachedNoNode(groups))
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return l.reportOf(groups), err
}

// claimNames waits until no other load has any of the images' names.
// Two loads of one name could otherwise each win some of the nodes, and both would report success.
func (l *Loader) claimNames(ctx context.Context, images []*image.Image) (*claim, error) {
	var names []write
	for _, each := range images {
		names = append(names, write(each.Name))
	}
	for {
		taken, retry := l.names.take(names, l.names.currentVersion())
		if retry == nil {
			return taken, nil
		}
		select {
		case <-retry:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (l *Loader) warnOfLatest(ctx context.Context, source *image.Image) {
	if source.Name.Tag() != "latest" || l.options.Via == detect.ViaRegistry || l.options.RolloutFollows {
		return
	}
	if _, hasWarned := l.warnedOfLatest.LoadOrStore(source.Name, true); !hasWarned {
		event.Warnf(ctx, "pods that name %s pull it from a registry anyway, "+
			"unless they set imagePullPolicy: IfNotPresent; set that, or use another tag", source.Name.Short())
	}
}
