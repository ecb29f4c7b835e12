package loaders

import (
	"context"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
)

// While an image is being built, its base can go ahead to the nodes. The base gets no name there.
// A lease keeps its layers until the image itself has been loaded.

// smallestAhead is the packed size below which a base is not worth a transfer of its own.
const smallestAhead = 24 << 20

// ahead is the bases of one Loader that have gone ahead, or are on their way.
type ahead struct {
	running sync.WaitGroup

	mu     sync.Mutex
	asked  map[image.Name]context.CancelFunc // By the name of the image that is being built.
	leases map[*access.Node][]aheadLease
}

// aheadLease keeps one base on one node.
type aheadLease struct {
	id     string
	top    digest.Digest // The chain ID of the base's top layer.
	report NodeReport    // How the layers came. The load that uses them reports that as its own work.
}

// SendBaseAhead starts to bring the layers of an image's base to the nodes that have no build of that image yet.
// It returns at once, and does nothing for a name that it has had before. A failure only leaves the work to Load.
func (l *Loader) SendBaseAhead(ctx context.Context, built image.Name, open func(context.Context) (*image.Set, error)) {
	a := &l.ahead
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.asked[built] != nil || l.options.DryRun || l.options.NoDelta || l.options.Via == detect.ViaRegistry {
		return
	}
	// A build that is cancelled by a newer save needs the same base when it starts again.
	ctx, a.asked[built] = context.WithCancel(event.Only(context.WithoutCancel(ctx), event.Detail))
	a.running.Go(func() {
		base, err := open(ctx)
		if err != nil {
			return // Most likely the engine does not have it, and the builder pulls it.
		}
		defer base.Close()
		var targets []*target
		for _, node := range l.cluster.Nodes {
			t := newTarget(node, base.Images[0], 0, l.options.Platforms)
			t.aheadOf = built
			// The classic store would export the base now, and then pack it once more for the image itself.
			isReadable := !t.isDone() && t.variant.Wasm == nil && t.variant.UnpackedSize == 0
			// Check creates no pod, so a build that fails leaves the cluster untouched.
			if isReadable && node.Check(ctx).Err == nil && node.IsConnected() {
				targets = append(targets, t)
			}
		}
		l.transfer(ctx, targets)
	})
}

func (j *job) isAhead() bool { return len(j.targets) > 0 && j.targets[0].aheadOf != "" }

// planAhead keeps a base's action only where it is a gain. A node that has an earlier build may get deltas instead.
func (j *job) planAhead(ctx context.Context) error {
	t := j.targets[0]
	if t.isDone() {
		return nil
	}
	if j.needsBlobs || hasBuildOf(j.before, t.aheadOf.Repository()) {
		t.skip("it waits for the image")
		return nil
	}
	content, err := t.variant.Fetch(ctx, nil)
	if err != nil {
		return err
	}
	var size int64
	for _, position := range t.action.layers {
		size += content.Layers[position].Size
	}
	if size < smallestAhead {
		t.skip("it is small")
		return nil
	}
	j.node.Detailf(ctx, "%s goes ahead, as the base of %s", t.image.Name.Short(), t.aheadOf.Short())
	return nil
}

// keepAhead takes the place of the naming, once a base has been committed.
func (j *job) keepAhead(transaction store.Transaction) {
	keeper, _ := j.store.(store.LeaseKeeper) // start has checked it.
	t, a := j.targets[0], &j.loader.ahead
	if t.isDone() {
		return // A second try has found the layers there.
	}
	t.succeed(Loaded)
	a.mu.Lock()
	defer a.mu.Unlock()
	top := t.wanted.Chains[len(t.wanted.Chains)-1]
	kept := aheadLease{id: keeper.KeepLease(transaction), top: top, report: t.report}
	a.leases[j.node] = append(a.leases[j.node], kept)
}

// take removes the node's leases that match, and returns them.
func (a *ahead) take(node *access.Node, matches func(aheadLease) bool) (taken []aheadLease) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.leases[node] = slices.DeleteFunc(a.leases[node], func(each aheadLease) bool {
		if matches(each) {
			taken = append(taken, each)
		}
		return matches(each)
	})
	return taken
}

// settleAhead ends the leases of the bases that the job's images now hold by their own names.
func (j *job) settleAhead(ctx context.Context) {
	for _, t := range succeeded(j.targets) {
		isBase := func(each aheadLease) bool { return slices.Contains(t.wanted.Chains, each.top) }
		for _, used := range j.loader.ahead.take(j.node, isBase) {
			t.report.BytesSent += used.report.BytesSent
			t.report.LayersSent += used.report.LayersSent
			t.report.LayersCopied += used.report.LayersCopied
			t.report.LayersPresent -= used.report.LayersSent + used.report.LayersCopied
			endLease(ctx, j.store, used)
		}
	}
}

// closeAhead stops what is on its way, and gives up the bases that no load has used.
func (l *Loader) closeAhead() {
	l.ahead.mu.Lock()
	for _, stop := range l.ahead.asked {
		stop()
	}
	l.ahead.mu.Unlock()
	l.ahead.running.Wait()
	l.cluster.EachNode(func(_ int, node *access.Node) {
		ctx, cancel := cleanupContext(context.Background())
		defer cancel()
		for _, unused := range l.ahead.take(node, func(aheadLease) bool { return true }) {
			if on, err := l.acquire(ctx, node); err == nil {
				endLease(ctx, on.store, unused)
				on.release()
			}
		}
	})
}

func endLease(ctx context.Context, on store.Store, lease aheadLease) {
	ctx, cancel := cleanupContext(ctx)
	defer cancel()
	if keeper, canKeep := on.(store.LeaseKeeper); canKeep {
		_ = keeper.EndLease(ctx, lease.id) // It also expires.
	}
}
