// Package rollout points workloads at the images that were just loaded, and waits until their pods run them.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Mode is how workloads get the new image.
type Mode string

// The modes.
const (
	SetImage Mode = "ref"     // They are changed to name its content reference.
	Restart  Mode = "restart" // They keep their tag, and their pods are replaced.
)

// Options are the settings of a rollout.
type Options struct {
	Mode      Mode
	Namespace string // Empty means all.
	// ByTag reports whether a repository's tags are different programs.
	// In such a repository, a container with another tag is left alone.
	ByTag func(repository string) bool
	// InLoop is for a caller that rolls out on each save, and shows the pods' logs itself. It leaves tasks alone.
	// A Tracker sets it.
	InLoop bool
	// IsReapplied says that the manifests are applied again and again, so a workload that names the tag keeps it.
	IsReapplied bool
	// Synced, if set, lists the containers that have a build's files without having started from it.
	Synced *livesync.Ledger
	// Author describes this process to any other devload that changes the same workloads. Empty means that Run or
	// the Tracker fills it in.
	Author string

	// only, if set, is the one image that is rolled out. The others then only decide which image a container means.
	only image.Name
}

// Plan is what a namespace holds that uses the images.
type Plan struct {
	Rollouts []*Rollout

	api      *kube.Client
	contents workload.Contents
	images   []loaders.ImageReport
	options  Options
}

// NewPlan changes nothing and sends nothing.
func NewPlan(api *kube.Client, contents workload.Contents, images []loaders.ImageReport, options Options) Plan {
	plan := Plan{api: api, contents: contents, images: images, options: options}
	for _, w := range slices.Concat(contents.Workloads, barePods(contents.Pods)) {
		uses := options.usesOf(w, images)
		if len(uses) == 0 || w.Kind == workload.Job || w.DeletionTimestamp != nil || options.isOneOff(w) {
			continue
		}
		plan.Rollouts = append(plan.Rollouts, &Rollout{
			Workload: w, api: api, images: images, options: options, uses: uses, earlier: w.PodsAmong(contents.Pods),
			podsForbidden: contents.PodsForbidden,
		})
	}
	return plan
}

// isOneOff is true of a bare pod that does one task, such as a migration, which a save must not cut off and restart.
func (o Options) isOneOff(w workload.Workload) bool {
	isHook := w.Annotations["helm.sh/hook"] != ""
	isTask := w.Spec.Template.Spec.RestartPolicy != corev1.RestartPolicyAlways
	return w.Kind == workload.Pod && (isHook || isTask && o.InLoop)
}

// barePods are the running pods that the user has made without a workload.
func barePods(pods []corev1.Pod) (bare []workload.Workload) {
	for _, pod := range pods {
		if isBare(pod) && !kube.HasEnded(pod) {
			bare = append(bare, workload.FromPod(pod))
		}
	}
	return bare
}

// Run changes the workloads that use the images, and returns once all are ready or have failed.
func Run(
	ctx context.Context, api *kube.Client, images []loaders.ImageReport, options Options,
) ([]event.Workload, error) {
	contents, err := workload.List(ctx, api, options.Namespace)
	if err != nil {
		return nil, fmt.Errorf("list the workloads: %w", err)
	}
	options.Author = cmp.Or(options.Author, "a devload ("+workload.ThisProcess()+")")
	plan := NewPlan(api, contents, images, options)
	if len(plan.Rollouts) == 0 {
		return nil, plan.NoWorkload(ctx)
	}
	plan.WarnOfTheRest(ctx)
	results := make([]event.Workload, len(plan.Rollouts))
	failures := make([]error, len(plan.Rollouts))
	var running sync.WaitGroup
	for i, each := range plan.Rollouts {
		running.Go(func() { results[i], failures[i] = each.Run(ctx) })
	}
	running.Wait()
	if err := errors.Join(failures...); err != nil {
		return results, err
	}
	return results, plan.AwaitOthers(ctx)
}

// Rollout is the work on one workload. Its methods may be called while it runs.
type Rollout struct {
	Workload workload.Workload // It stays as the plan found it.

	api     *kube.Client
	images  []loaders.ImageReport
	options Options
	uses    []use
	earlier []corev1.Pod // These were the workload's pods when the plan found it.
	// podsForbidden is the refusal to list the pods, if any. Nothing then shows that they run the images already.
	podsForbidden error
	// yields makes the rollout give up if someone else changes the workload first. Otherwise it decides anew.
	yields bool
}

// Uses reports whether the workload runs the image of that name.
func (r *Rollout) Uses(name image.Name) bool {
	return slices.ContainsFunc(r.uses, func(u use) bool { return u.image.Name == name })
}

// WillReplace reports whether a pod belongs to the workload, does not run the images, and is not held back.
func (r *Rollout) WillReplace(pod corev1.Pod) bool {
	return r.Workload.Owns(pod) && buildIn(pod, r.uses) != thisBuild && holdOn(r.Workload, pod) == ""
}

// Run changes the workload, and waits until its pods run the images.
func (r *Rollout) Run(ctx context.Context) (event.Workload, error) {
	result := event.Workload{Name: r.Workload.String()}
	if err := r.run(ctx, &result); err != nil {
		return result, problem.RolloutFailed.Errorf("roll out %s: %w", r.Workload, err)
	}
	result.Ready = true
	return result, nil
}

func (r *Rollout) run(ctx context.Context, result *event.Workload) error {
	began := time.Now()
	for {
		decided, err := r.apply(ctx)
		if err != nil {
			return err
		}
		result.Changed = !decided.change.isEmpty()
		waiting := newWait(decided, began, result)
		err = waiting.run(ctx)
		if !errors.Is(err, errNeedsChange) {
			return errors.Join(err, decided.leftOld)
		}
		r = waiting.latest
	}
}
