package loaders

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
)

// maxRetries bounds the repeats of a job. All but the last send only what the node lacks by then.
const maxRetries = 3

// cleanupTimeout bounds the clean-up that follows a failure or an interrupt.
const cleanupTimeout = 5 * time.Second

// job is one load on one node.
type job struct {
	loader  *Loader
	node    *access.Node
	targets []*target // Once the node has been reached, it leaves out the targets that the node cannot run.

	connection // Its store is nil if the node was not reached.
	claim      *claim

	before  store.State   // What the node held when the plan was made.
	blobs   store.Digests // The layers that it held packed then.
	retries int
	// needsBlobs means that the node must hold every layer packed too, since something reads them back.
	needsBlobs bool
	// deltaFailed makes the remaining tries send whole layers.
	deltaFailed bool
	// copyFailed makes the remaining tries send what they would have copied.
	copyFailed bool
	copies     []store.Copy // The lower layers come first.
}

// describe fills in what the node's store needs to know of the target.
func (t *target) describe() {
	t.wanted = store.Wanted{
		Name:      string(t.image.Name),
		Ref:       string(t.image.Ref()),
		ID:        t.report.ID,
		Chains:    slices.Concat(store.ChainIDs(t.variant.DiffIDs), t.variant.Blobs),
		Packed:    len(t.variant.Blobs) > 0,
		Typed:     cmp.Or(t.image.Typed, string(t.image.Name)),
		Spellings: []string{image.Name(t.image.Name.Short()).Repository(), image.Name(t.image.Typed).Repository()},
		EngineID:  t.variant.EngineID,
	}
}

func (j *job) pending() []*target { return pending(j.targets) }

func wantedOf(targets []*target) []store.Wanted {
	var wanted []store.Wanted
	for _, t := range targets {
		wanted = append(wanted, t.wanted)
	}
	return wanted
}

func (j *job) failPending(err error) { failAll(j.pending(), err) }

// start reaches the node and makes the plan. The targets that the node has already are done after it.
func (j *job) start(ctx context.Context) {
	var err error
	j.connection, err = j.loader.acquire(ctx, j.node)
	if err != nil {
		j.failPending(err)
		return
	}
	if _, canKeep := j.store.(store.LeaseKeeper); j.isAhead() && !canKeep {
		j.targets[0].skip("only a name could keep its layers")
		return
	}
	defer event.StartStep(ctx, j.node.Name, "probe")()
	for _, t := range j.targets {
		j.loader.packageWasm(ctx, t, j.store)
	}
	j.targets = j.pending()
	if len(j.targets) == 0 {
		return
	}
	for _, t := range j.targets {
		t.job = j
		t.describe()
	}
	j.findBases()
	err = j.tagSources(ctx)
	if err == nil {
		err = j.probeAndPlan(ctx)
	}
	if err == nil && j.isAhead() {
		err = j.planAhead(ctx)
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
	hasStalled := problem.CodeOf(err) == problem.Stalled
	isDeltaFailure := errors.Is(err, store.ErrDeltaFailed) && !hasStalled
	isCopyFailure := errors.Is(err, store.ErrCopyFailed) && !hasStalled
	canMend := isLoss(err) || isDeltaFailure || isCopyFailure
	if !canMend || j.retries == maxRetries || ctx.Err() != nil {
		j.failPending(j.explainOldDelta(ctx, err))
		return false
	}
	j.node.Detailf(ctx, "loading again: %s", err)
	j.retries++
	j.deltaFailed = j.deltaFailed || isDeltaFailure
	j.copyFailed = j.copyFailed || isCopyFailure || j.retries == maxRetries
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
	if j.isAhead() {
		j.keepAhead(transaction)
		return nil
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
	for _, t := range j.pending() {
		if t.action.writeName {
			images = append(images, t.storeImage())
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

// explainTagFailure checks whether a prune has just removed a content reference,
// since each runtime has its own words for that.
func (j *job) explainTagFailure(ctx context.Context, failure error) error {
	if isLoss(failure) || problem.CodeOf(failure) == problem.Stalled || ctx.Err() != nil {
		return failure
	}
	state, err := j.probeAfterPrunes(ctx)
	lacksRef := func(t *target) bool { return state.Names[t.wanted.Ref] == "" }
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
	defer j.release()
	j.claim.release()
	if j.isAhead() {
		return
	}
	j.settleAhead(ctx)
	j.confirm(ctx, succeeded(j.targets))
	j.announceDerivedIDs(ctx, succeeded(j.targets))
	j.pin(ctx, succeeded(j.targets))
}

func (j *job) pin(ctx context.Context, targets []*target) {
	if !j.loader.options.Pin || j.loader.options.DryRun || len(targets) == 0 {
		return
	}
	ctx, watch := j.node.Watch(ctx)
	defer watch.Stop()
	var names []string
	for _, t := range targets {
		names = append(names, t.wanted.Name)
	}
	if err := j.store.Pin(ctx, names); err != nil {
		failAll(targets, fmt.Errorf("the image is loaded, but cannot be pinned: %w; leave --pin out", err))
	}
}
