package rollout

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Tracker keeps the workloads on one build of one image for as long as that is the newest. Where Run waits for an
// end, a Tracker is shown each state of the cluster, and says where the build stands. It is for one goroutine.
type Tracker struct {
	build   loaders.ImageReport
	options Options

	hasBegun  bool
	workloads map[types.UID]*tracked
	// noWorkload is kept while nothing uses the image, since its advice costs requests.
	noWorkload error
	others     *othersWait
	othersErr  error
}

// Scene is what a Tracker judges by.
type Scene struct {
	API *kube.Client
	// Contents may lag behind the cluster, except in a Tracker's first Step.
	Contents workload.Contents
	// Builds are the newest of all the loop's images, including the Tracker's own.
	Builds []loaders.ImageReport
	// Expected are the images that the loop has yet to load.
	Expected []image.Name
}

// Standing is where a build stands.
type Standing struct {
	State     event.State // It is StateStarting, StateReady, StateFailed or StateIdle.
	Reason    string      // It is one short line.
	Err       error
	Workloads []event.Workload
	// Containers are those that run the build, or have its files.
	Containers []Container
	// Successions are those of the workloads that have outgoing pods.
	Successions []Succession
	// Again is when the standing may change though the cluster does not. It may be zero.
	Again time.Time
}

// Container is one that runs a build.
type Container struct {
	Pod  corev1.Pod
	Name string
}

// NewTracker sends nothing.
func NewTracker(build loaders.ImageReport, options Options) *Tracker {
	options.InLoop, options.only = true, build.Name
	options.Author = loopAuthor + cmp.Or(options.Author, workload.ThisProcess())
	return &Tracker{build: build, options: options, workloads: map[types.UID]*tracked{}}
}

// Plan returns what uses the build. It may be called from any goroutine.
func (t *Tracker) Plan(scene Scene) Plan {
	return NewPlan(scene.API, scene.Contents, scene.Builds, t.options)
}

// Step makes the changes that the workloads need, and does not wait for their effect.
// It returns an error only for a failure that may pass, after which Step should be called again.
func (t *Tracker) Step(ctx context.Context, scene Scene) (Standing, error) {
	plan := t.Plan(scene)
	maps.DeleteFunc(t.workloads, func(uid types.UID, _ *tracked) bool {
		return !slices.ContainsFunc(plan.Rollouts, func(r *Rollout) bool { return r.Workload.UID == uid })
	})
	isFirst := !t.hasBegun
	t.hasBegun = true
	if len(plan.Rollouts) == 0 {
		return t.withoutWorkload(ctx, plan), nil
	}
	t.noWorkload = nil
	var standing Standing
	var verdicts []verdict
	var passing error
	for _, r := range plan.Rollouts {
		if t.workloads[r.Workload.UID] == nil {
			t.workloads[r.Workload.UID] = &tracked{isLate: !isFirst}
		}
		each := t.workloads[r.Workload.UID]
		found, err := each.step(ctx, r, scene)
		passing = cmp.Or(passing, err)
		verdicts = append(verdicts, found)
		standing.add(r, each.result, found)
		if succession := each.succession(r, found, scene); len(succession.Outgoing) > 0 {
			standing.Successions = append(standing.Successions, succession)
		}
	}
	if isFirst {
		plan.WarnOfTheRest(ctx)
		t.others = plan.othersWait(time.Now().Add(defaultTimeout))
	}
	standing.conclude(append(verdicts, t.judgeOthers(ctx, plan)))
	return standing, passing
}

func (t *Tracker) withoutWorkload(ctx context.Context, plan Plan) Standing {
	if t.noWorkload == nil {
		t.noWorkload = plan.NoWorkload(ctx)
	}
	if problem.CodeOf(t.noWorkload) != problem.NoWorkload {
		return Standing{State: event.StateFailed, Reason: "may not list the workloads", Err: t.noWorkload}
	}
	return Standing{State: event.StateIdle, Reason: "no workload", Err: t.noWorkload}
}

// judgeOthers is about the pods that devload cannot replace.
func (t *Tracker) judgeOthers(ctx context.Context, plan Plan) verdict {
	const reason = "pods that devload cannot replace run an older build"
	if t.others == nil {
		if err := plan.onlyOldTasks(); err != nil {
			return verdict{state: event.StateFailed, reason: reason, err: err}
		}
		return verdict{state: event.StateReady}
	}
	isDone, whyLate := t.others.check(plan.contents.Pods)
	switch {
	case isDone:
		t.others = nil
		return verdict{state: event.StateReady}
	case whyLate != nil:
		if t.othersErr == nil {
			t.othersErr = problem.RolloutFailed.Default(whyLate(ctx))
		}
		return verdict{state: event.StateFailed, reason: reason, err: t.othersErr}
	}
	t.othersErr = nil
	again := t.others.mustBeginBy
	if !time.Now().Before(again) {
		again = t.others.deadline
	}
	return verdict{state: event.StateStarting, reason: "waits for the pods of another controller", again: again}
}

func (s *Standing) add(r *Rollout, result event.Workload, found verdict) {
	result.Name, result.Ready = r.Workload.String(), found.state == event.StateReady
	s.Workloads = append(s.Workloads, result)
	for _, pod := range r.earlier {
		for _, u := range r.uses {
			if !kube.HasEnded(pod) && u.buildIn(pod) == thisBuild {
				s.Containers = append(s.Containers, u.containersIn(pod)...)
			}
		}
	}
}

// containersIn returns the use's container, or for a volume all containers, since any may read it.
func (u use) containersIn(pod corev1.Pod) (containers []Container) {
	for _, each := range kube.Containers(pod.Spec) {
		if each.Name == u.field.Name || u.field.Role == workload.RoleVolume {
			containers = append(containers, Container{Pod: pod, Name: each.Name})
		}
	}
	return containers
}

// conclude takes the state and the reason of the first verdict among the worst.
func (s *Standing) conclude(verdicts []verdict) {
	rank := map[event.State]int{event.StateStarting: 1, event.StateFailed: 2}
	worst := slices.MaxFunc(verdicts, func(a, b verdict) int { return cmp.Compare(rank[a.state], rank[b.state]) })
	s.State, s.Reason = worst.state, worst.reason
	for _, each := range verdicts {
		s.Err = errors.Join(s.Err, each.err)
		if !each.again.IsZero() && (s.Again.IsZero() || each.again.Before(s.Again)) {
			s.Again = each.again
		}
	}
	hasPods := slices.ContainsFunc(s.Workloads, func(each event.Workload) bool { return each.Running > 0 })
	if s.State == event.StateReady && !hasPods {
		s.State, s.Reason = event.StateIdle, "no pods"
	}
}
