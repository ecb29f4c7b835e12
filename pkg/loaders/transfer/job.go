package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
	"github.com/devload/devload/pkg/loaders/delta"
	"github.com/devload/devload/pkg/loaders/target"
)

// maxRetries bounds the repeats of a job. All but the last send only what the node lacks by then.
const maxRetries = 3

// cleanupTimeout bounds the clean-up that follows a failure or an interrupt.
const cleanupTimeout = 5 * time.Second

// job is one load on one node.
type job struct {
	node    *access.Node
	options Options
	claims  *claims
	traffic *traffic

	conn         *access.Conn
	store        store.Store // The connection's. It is nil if the node was not reached.
	releaseStore func()
	claim        *claim

	items   []*item
	before  store.State   // What the node held when the plan was made.
	blobs   store.Digests // The layers that it held packed then.
	retries int
	// needsBlobs means that the node must hold every layer packed too, since something reads them back.
	needsBlobs bool
	// patchFailed makes the remaining tries send whole layers.
	patchFailed bool
}

// item is a target with the state of its transfer.
type item struct {
	*target.Target
	wanted  store.Wanted
	action  action
	content *image.Content // Set once the layers of its action have been fetched.
	// derivedConfig replaces the image's config on a node that stores it under a derived ID.
	derivedConfig []byte

	bases   []delta.Base       // Those of its repository, the likeliest first.
	patches map[int]layerPatch // By the position of the layer that each stands in for.
	// unfitBases has the positions of the layers that no later patch would pay for, and that are not worth listing.
	unfitBases map[int]bool
}

func newItem(t *target.Target) *item {
	wanted := store.Wanted{
		Name:      string(t.Image.Name),
		Ref:       string(t.Image.Ref()),
		ID:        t.Outcome.ID,
		Chains:    slices.Concat(store.ChainIDs(t.Variant.DiffIDs), t.Variant.Blobs),
		Packed:    len(t.Variant.Blobs) > 0,
		Typed:     cmp.Or(t.Image.Typed, string(t.Image.Name)),
		Spellings: []string{image.Name(t.Image.Name.Short()).Repository(), image.Name(t.Image.Typed).Repository()},
		EngineID:  t.Variant.EngineID,
	}
	return &item{Target: t, wanted: wanted}
}

// pending returns the items that have no outcome yet.
func (j *job) pending() []*item {
	return slices.DeleteFunc(slices.Clone(j.items), (*item).IsDone)
}

func wantedOf(items []*item) []store.Wanted {
	var wanted []store.Wanted
	for _, it := range items {
		wanted = append(wanted, it.wanted)
	}
	return wanted
}

func (j *job) failPending(err error) {
	for _, it := range j.pending() {
		it.Fail(err)
	}
}

// start reaches the node and makes the plan. The targets that the node has already are done after it.
func (j *job) start(ctx context.Context, acquire acquireStore, index *delta.Index, targets []*target.Target) {
	var err error
	j.conn, j.releaseStore, err = acquire(ctx, j.node)
	if err != nil {
		for _, each := range targets {
			each.Fail(err)
		}
		return
	}
	j.store = j.conn.Store
	defer event.StartStep(ctx, j.node.Name, "probe")()
	for _, each := range targets {
		each.Package(ctx, j.options.Wasm, j.store)
		if !each.IsDone() {
			j.items = append(j.items, newItem(each))
		}
	}
	if len(j.items) == 0 {
		return
	}
	j.findBases(index)
	err = j.tagSources(ctx)
	if err == nil {
		err = j.probeAndPlan(ctx)
	}
	if err != nil {
		j.failPending(err)
	}
}

// attempt runs the steps from the commit on, and reports whether they should run again.
func (j *job) attempt(ctx context.Context, layers *layerStream) (again bool) {
	err := j.write(ctx, layers)
	if err == nil {
		return false
	}
	isPatchFailure := errors.Is(err, store.ErrPatchFailed) && problem.CodeOf(err) != problem.Stalled
	canMend := isLoss(err) || isPatchFailure
	if !canMend || j.retries == maxRetries || ctx.Err() != nil {
		j.failPending(j.explainOldDelta(ctx, err))
		return false
	}
	j.node.Detailf(ctx, "loading again: %s", err)
	j.retries++
	j.patchFailed = j.patchFailed || isPatchFailure
	if j.retries == maxRetries {
		j.planEverything()
		return true
	}
	if err := j.probeAndPlan(ctx); err != nil {
		j.failPending(err)
	}
	return true
}

// write verifies within the transaction, since that keeps the node's garbage collector off the new images.
func (j *job) write(ctx context.Context, layers *layerStream) error {
	transaction := j.store.Begin(j.before)
	defer func() {
		ctx, cancel := cleanupContext(ctx)
		defer cancel()
		transaction.End(ctx)
	}()
	if err := j.commit(ctx, transaction, layers); err != nil {
		return err
	}
	if err := j.tag(ctx, transaction); err != nil {
		return j.explainTagFailure(ctx, err)
	}
	return j.verify(ctx)
}

// cleanupContext lets a clean-up run for a moment after an interrupt.
func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}

// tag moves the names. It comes after the commit, so that a name never points at an image that is not unpacked.
func (j *job) tag(ctx context.Context, transaction store.Transaction) error {
	var images []store.Image
	for _, it := range j.pending() {
		if it.action.writeName {
			images = append(images, it.storeImage())
		}
	}
	if len(images) == 0 {
		return nil
	}
	defer event.StartStep(ctx, j.node.Name, "name")()
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	return transaction.Tag(ctx, images)
}

// explainTagFailure looks whether a prune has just removed a content reference,
// since each runtime has its own words for that.
func (j *job) explainTagFailure(ctx context.Context, failure error) error {
	if isLoss(failure) || problem.CodeOf(failure) == problem.Stalled || ctx.Err() != nil {
		return failure
	}
	state, err := j.probeAfterPrunes(ctx)
	lacksRef := func(it *item) bool { return state.Names[it.wanted.Ref] == "" }
	if err == nil && slices.ContainsFunc(j.pending(), lacksRef) {
		return fmt.Errorf("%w; the image was %w", failure, errRemoved)
	}
	return failure
}

// finish does what follows a success, and lets other loads have the node.
func (j *job) finish(ctx context.Context) {
	if j.store == nil {
		return
	}
	defer j.releaseStore()
	j.claim.release()
	succeeded := slices.DeleteFunc(slices.Clone(j.items), func(it *item) bool { return !it.HasSucceeded() })
	j.confirm(ctx, succeeded)
	succeeded = slices.DeleteFunc(succeeded, func(it *item) bool { return !it.HasSucceeded() })
	j.announceDerivedIDs(ctx, succeeded)
	j.pin(ctx, succeeded)
}

func (j *job) pin(ctx context.Context, items []*item) {
	if !j.options.Pin || j.options.DryRun || len(items) == 0 {
		return
	}
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	var names []string
	for _, it := range items {
		names = append(names, it.wanted.Name)
	}
	if err := j.store.Pin(ctx, names); err != nil {
		for _, it := range items {
			it.Fail(fmt.Errorf("the image is loaded, but cannot be pinned: %w; leave --pin out", err))
		}
	}
}
