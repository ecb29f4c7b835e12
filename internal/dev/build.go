package dev

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/dev/loop"
	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// reloadPause lets a program reload a synced save before the whole build takes the processors.
const reloadPause = 700 * time.Millisecond

// imageWork is what one image's steps pass on to each other.
type imageWork struct {
	name    image.Name
	changes patchbuild.Changes
	tidying sync.WaitGroup
	// endSync is set while containers may be ahead of the delivered build. The runner's lock guards it.
	endSync func()
}

func (r *runner) workOn(name image.Name) *imageWork {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.images[name] == nil {
		r.images[name] = &imageWork{name: name}
	}
	return r.images[name]
}

// Build implements loop.Steps.
func (r *runner) Build(ctx context.Context, order loop.Order) (loop.Product, error) {
	work := r.workOn(loop.NameOf(order.Member))
	if order.IsUnsure {
		work.changes.Forget()
	} else {
		work.changes.Add(order.Changed)
	}
	r.returnToFolder()
	r.pruner.giveWay()
	r.lag.beginBuild(order)
	work.tidying.Wait()

	connected, err := r.sessions.use(ctx)
	if err != nil {
		return loop.Product{}, markIfPassing(err)
	}
	defer connected.release()
	product, err := r.buildBetweenHooks(ctx, connected, order, work)
	if err == nil || ctx.Err() != nil {
		return product, err
	}
	r.endSync(work)
	if problem.CodeOf(err) == problem.EngineUnreachable || connected.EngineIsDown(ctx) {
		connected.retire()
		err = loop.Passing(err)
	}
	return product, err
}

func (r *runner) buildBetweenHooks(
	ctx context.Context, connected *connection, order loop.Order, work *imageWork,
) (loop.Product, error) {
	leave, err := r.hooks.enter(ctx, order.Member.Hooks, order.LastSaved)
	if err != nil {
		return loop.Product{}, err
	}
	product, err := r.buildAndSync(ctx, connected, order, work)
	return product, leave(ctx, err)
}

// buildAndSync syncs before the nodes get the build, since the user waits only for the containers.
func (r *runner) buildAndSync(
	ctx context.Context, connected *connection, order loop.Order, work *imageWork,
) (product loop.Product, _ error) {
	request := order.Request
	request.Patching.InLoop, request.Patching.Changes = true, &work.changes
	request.Patching.IsSynced = r.synced.Covers(work.name)
	job, err := connected.StartMember(ctx, request, order.Member, order.Bases)
	if err != nil {
		return product, err
	}
	product.Bases, product.IsSynced = append([]string{}, job.Bases()...), request.Patching.IsSynced
	if patch := job.Patch(ctx); patch != nil {
		// The patch build is still planned, so that synced containers are known to have the whole build's files.
		if job.Refusal == nil && order.Whole && patch.Deleted() != "" {
			job.Refusal = fmt.Errorf("%s is deleted, and a patch build only hides it", patch.Deleted())
		}
		r.syncPatch(connected, order, work, patch)
		if patch.IsEarly && patch.Files() > 0 {
			_ = sleep.For(ctx, reloadPause) // A cancelled build ends by itself.
		}
	}
	syncs := job.Build().Syncs
	for _, each := range syncs.Patches {
		r.syncPatch(connected, order, work, each)
	}
	explainNoSync(ctx, work.name, syncs.Refusal)
	// A newer save must not leave an image in the engine that no record names.
	lasting := event.About(r.lasting, string(work.name))
	product.Build, err = job.End(lasting)
	if err != nil {
		return product, err
	}
	r.lag.learn(product.Build)
	r.tidy(lasting, connected, work, job)
	return product, nil
}

// tidy removes the replaced build beside the load.
func (r *runner) tidy(ctx context.Context, connected *connection, work *imageWork, job *session.Job) {
	connected.keep()
	work.tidying.Add(1)
	r.background.Go(func() {
		defer work.tidying.Done()
		defer connected.release()
		job.Tidy(ctx)
	})
}
