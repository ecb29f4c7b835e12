package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
)

// A workload that strays more than mostStrays times within strayWindow is held by a program, not by the user.
const (
	mostStrays  = 4
	strayWindow = 30 * time.Second
)

// tracked is what a Tracker remembers of one workload.
type tracked struct {
	isLate bool // The workload was applied after the load.
	result event.Workload
	wait   *wait // It is nil until the workload has been changed, or found to need no change.
	// seen is the newest state of the workload that is known, including the Tracker's own changes.
	seen   workload.Workload
	strays []time.Time
	// hold, if set, says why the workload is not brought back to the build.
	hold *hold
	// refused is why the change could not be made. Another try would fail alike, until the workload's spec changes.
	refused           error
	refusedGeneration int64
	hadBuild          map[types.UID]bool // The keys are the pods that have been seen with the build.
	health            health
}

// hold is someone else's decision about a workload's image.
type hold struct {
	reason string
	err    error
	isUndo bool
	isSaid bool // The user has heard of the undo.
}

// verdict is where one workload stands.
type verdict struct {
	state  event.State
	reason string
	err    error
	again  time.Time
}

func starting(reason string) verdict { return verdict{state: event.StateStarting, reason: reason} }

func failed(w workload.Workload, reason string, err error) verdict {
	err = problem.RolloutFailed.Errorf("roll out %s: %w", w, err)
	return verdict{state: event.StateFailed, reason: reason, err: err}
}

// step returns an error only for a failure that may pass.
func (t *tracked) step(ctx context.Context, r *Rollout, scene Scene) (verdict, error) {
	if kube.IsOlder(r.Workload.ResourceVersion, t.seen.ResourceVersion) {
		return starting(waitsForPod), nil // The copy is from before the Tracker's own change.
	}
	if t.isLate && r.Workload.Kind == workload.Pod {
		// A bare pod that was made after the load has this build in its volume, though nothing shows that.
		r.uses = slices.DeleteFunc(r.uses, func(u use) bool {
			return u.field.Role == workload.RoleVolume && u.leadsToImage(u.field)
		})
	}
	if t.wait != nil {
		t.noticeOthers(ctx, r)
	}
	t.seen = r.Workload
	r.warnOfRivals(ctx)
	if found, isOverwritten := t.judgeSyncs(ctx, r); isOverwritten {
		return found, nil
	}
	if t.isDue(r) {
		return t.change(ctx, r, scene)
	}
	found := t.judge(ctx, r, scene)
	if t.hold != nil && t.hold.isUndo && !t.hold.isSaid && found.state == event.StateReady && t.result.Running > 0 &&
		outgoingCount(r.Workload) == 0 && !isUnobserved(r.Workload) {
		t.hold.isSaid = true
		event.Notef(ctx, "%s was rolled back, but still runs the newest build, since that revision names the tag",
			r.Workload)
	}
	return found, nil
}

func (t *tracked) isDue(r *Rollout) bool {
	switch {
	case t.wait == nil:
		return true
	case t.wait.change.isEmpty():
		return r.needsChange()
	case r.Workload.Kind == workload.Pod && t.wait.change.isIn(r.Workload):
		return false // The kubelet has yet to restart the container.
	}
	return r.hasStrayed()
}

func (t *tracked) change(ctx context.Context, r *Rollout, scene Scene) (verdict, error) {
	w := r.Workload
	if t.refused != nil && t.refusedGeneration == w.Generation {
		return failed(w, "cannot be rolled out", t.refused), nil
	}
	if t.hold == nil && t.straysTooOften() {
		t.hold = &hold{reason: "keeps being set back", err: fmt.Errorf(
			"it keeps being set back to another image%s, so it is left alone until the next save", byLastWriter(w))}
	}
	if t.hold != nil {
		if t.hold.isUndo && !t.hold.isSaid {
			t.hold.isSaid = true
			event.Notef(ctx, "%s was rolled back, so it stays on that build until the next save", w)
		}
		t.result.Running = 0
		return verdict{state: event.StateFailed, reason: t.hold.reason, err: t.hold.errIn(w)}, nil
	}
	began := time.Now()
	r.yields = t.wait != nil // The other writer may be one to stand back for.
	decided, err := r.apply(ctx)
	switch {
	case errors.Is(err, errDeleted), errors.Is(err, errUnused), errors.Is(err, errOvertaken):
		return starting(waitsForPod), nil // The next copy shows that.
	case err != nil && (ctx.Err() != nil || kube.IsOutage(err) || apierrors.IsConflict(err)):
		return starting(waitsForPod), fmt.Errorf("roll out %s: %w", w, err)
	case err != nil:
		t.refused, t.refusedGeneration = err, w.Generation
		return failed(w, "cannot be rolled out", err), nil
	}
	if t.wait != nil {
		t.strays = append(t.strays, began)
	}
	t.result = event.Workload{Changed: !decided.change.isEmpty()}
	t.wait, t.seen, t.refused = newWait(decided, began, &t.result), decided.written, nil
	t.health = health{}
	return t.judge(ctx, decided.asOf(decided.written, decided.earlier), scene), nil
}

func (h *hold) errIn(w workload.Workload) error {
	if h.isUndo {
		return problem.RolloutFailed.Errorf("%s does not run the newest files, since it was rolled back", w)
	}
	return failed(w, h.reason, h.err).err
}

func (t *tracked) straysTooOften() bool {
	t.strays = slices.DeleteFunc(t.strays, func(at time.Time) bool { return time.Since(at) > strayWindow })
	return len(t.strays) >= mostStrays
}

// noticeOthers finds out who has changed the workload's image since the last step, and whether to leave it so.
//
// An apply keeps the template's annotations that the manifest lacks. An undo replaces the whole template.
func (t *tracked) noticeOthers(ctx context.Context, r *Rollout) {
	before, now := t.seen.Spec.Template, r.Workload.Spec.Template
	for _, u := range r.uses {
		id := now.Annotations[idKey(u.field)]
		hasOtherID := id != before.Annotations[idKey(u.field)]
		rival, isRival := u.rivalIn(r.Workload, t.seen, r.options.Author)
		switch {
		case isRival:
			t.standBack(ctx, r, u, rival.By)
		case !hasOtherID && u.field == u.field.In(before.Spec):
		case metav1.GetControllerOf(&r.Workload) != nil && t.result.Changed:
			what := fmt.Sprintf("its %s names %s", u.field, parsed(u.field.Image).Short())
			t.hold = &hold{reason: "its owner has undone the change", err: u.revertedIn(r.Workload, what)}
		case hasOtherID && id != u.image.ID.String() && (id != "" || mayBeUndo(r.Workload)):
			t.hold = &hold{reason: "rolled back; does not run the newest files", isUndo: true}
		case t.hold != nil && t.hold.isUndo:
			t.hold = nil
		}
	}
}

// mayBeUndo is false if the last writer has a name of its own, as `kubectl replace` and Helm have.
func mayBeUndo(w workload.Workload) bool {
	return slices.Contains([]string{"", "kubectl", "kubectl-rollout"}, lastWriter(w))
}

func (t *tracked) standBack(ctx context.Context, r *Rollout, u use, rival string) {
	t.hold = &hold{reason: "another devload has replaced this build", err: fmt.Errorf(
		"%s has replaced this build of %s, and the next save here replaces that one; "+
			"stop one of the two, or give each a namespace and a tag of its own", rival, u.image.OwnName().Short())}
	r.answerTo(ctx, rival, u)
}

// judgeSyncs finds a pod that had the build, and has been synced since. Its files are then another dev's, or are newer
// than any build on the nodes. A new pod would only bring older files back.
func (t *tracked) judgeSyncs(ctx context.Context, r *Rollout) (_ verdict, isOverwritten bool) {
	hadBuild := map[types.UID]bool{}
	defer func() { t.hadBuild = hadBuild }()
	var found verdict
	for _, pod := range r.earlier {
		hadBuild[pod.UID] = t.hadBuild[pod.UID] || buildIn(pod, r.uses) == thisBuild
		at := slices.IndexFunc(r.uses, func(u use) bool { return u.hasOtherSyncIn(pod) })
		if at < 0 || !t.hadBuild[pod.UID] || isOverwritten {
			continue
		}
		isOverwritten = true
		found = failed(r.Workload, "a sync has not reached its end",
			fmt.Errorf("pod %s has only some of the saved files; the next save replaces it", pod.Name))
		if syncer := workload.SyncedBy(pod); syncer != "" && syncer != workload.ThisProcess() {
			if t.hold == nil {
				t.standBack(ctx, r, r.uses[at], loopAuthor+syncer)
			}
			found = verdict{state: event.StateFailed, reason: t.hold.reason, err: t.hold.errIn(r.Workload)}
		}
	}
	return found, isOverwritten
}

func (u use) hasOtherSyncIn(pod corev1.Pod) bool {
	_, isSynced := workload.SyncedTo(pod, u.field.Name)
	return isSynced && u.buildIn(pod) == otherBuild
}
