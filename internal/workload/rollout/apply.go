package rollout

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/grace"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
)

// mostTries bounds the tries at a change. Each write of a workload's status causes a conflict, and they come in bursts.
const mostTries = 20

// These end a rollout whose workload is no longer the one that it was for.
var (
	errDeleted   = errors.New("it was deleted meanwhile")
	errUnused    = errors.New("no longer uses the image")
	errOvertaken = errors.New("someone else has changed it meanwhile")
)

// intent is what a rollout has decided for its workload.
type intent struct {
	*Rollout // It holds the workload as it was at the decision.
	wanted   []use
	change   change
	// leftOld says which parts of a bare pod keep an older image, though its other parts get the new image.
	leftOld error
	// written is the workload as the change has left it.
	written workload.Workload
}

// apply is the first half of a rollout. If the workload has changed since it was read, it decides anew.
func (r *Rollout) apply(ctx context.Context) (intent, error) {
	// A change that was not disowned would break the next server-side apply, so an interrupt gives both a moment.
	writing, done := grace.After(ctx)
	defer done()
	for try := 1; ; try++ {
		decided, err := r.decide(ctx)
		if err != nil {
			return decided, err
		}
		changed := r.Workload
		if !decided.change.isEmpty() {
			changed, err = r.Workload.Patch(writing, r.api, decided.change.mergeFor(r.Workload))
		}
		if apierrors.IsConflict(err) && try < mostTries {
			r, err = r.reread(writing)
			if err == nil && r.yields && !decided.change.isIn(r.Workload) && r.isRewrittenSince(decided.Workload) {
				return decided, errOvertaken
			}
			// A request whose answer was lost is sent again, and then conflicts with its own first try.
			if err == nil && !decided.change.isIn(r.Workload) {
				continue
			}
			changed = r.Workload
		}
		if err != nil {
			return decided, err
		}
		if err := disown(writing, r.api, changed); err != nil {
			event.WarnOncef(ctx, "devload still manages fields of %s, "+
				"so a server-side apply may need --force-conflicts: %s", changed, err)
		}
		decided.written = changed
		return decided, nil
	}
}

func (r *Rollout) decide(ctx context.Context) (intent, error) {
	decided := intent{Rollout: r}
	if ctx.Err() != nil {
		return decided, context.Cause(ctx)
	}
	decided.wanted, decided.leftOld = r.wanted()
	if len(decided.wanted) == 0 {
		return decided, decided.leftOld
	}
	decided.change = r.changeFor(decided.wanted)
	if err := r.refuseIfReverted(ctx, decided.change); err != nil {
		return decided, err
	}
	if !decided.change.isEmpty() {
		r.warnOfNextApply(ctx, decided.wanted)
		r.sign(decided.change, decided.wanted)
	}
	return decided, nil
}

// reread returns the rollout of the workload as it is now. With an error, it returns r.
func (r *Rollout) reread(ctx context.Context) (*Rollout, error) {
	current, pods, err := r.readWorkload(ctx)
	if err != nil {
		return r, err
	}
	fresh := r.asOf(current, pods)
	if len(fresh.uses) == 0 {
		return r, fmt.Errorf("it was changed meanwhile%s, and %w", byLastWriter(current), errUnused)
	}
	return fresh, nil
}

// isRewrittenSince is false if only the status has changed. On older clusters, a pod has no generation.
func (r *Rollout) isRewrittenSince(earlier workload.Workload) bool {
	return r.Workload.Generation != earlier.Generation || r.Workload.Generation == 0
}

// asOf returns the rollout of a later state of the workload.
func (r *Rollout) asOf(current workload.Workload, pods []corev1.Pod) *Rollout {
	fresh := *r
	fresh.Workload, fresh.earlier, fresh.uses = current, pods, r.options.usesOf(current, r.images)
	return &fresh
}

func (r *Rollout) readWorkload(ctx context.Context) (current workload.Workload, pods []corev1.Pod, err error) {
	current, err = workload.Get(ctx, r.api, r.Workload.Kind, r.Workload.Namespace, r.Workload.Name)
	if apierrors.IsNotFound(err) || err == nil && (current.UID != r.Workload.UID || current.DeletionTimestamp != nil) {
		return current, nil, errDeleted
	}
	if err != nil || current.Kind == workload.CronJob {
		return current, nil, err
	}
	pods, err = current.Pods(ctx, r.api)
	return current, pods, err
}
