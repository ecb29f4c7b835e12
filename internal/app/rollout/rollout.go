// Package rollout points workloads at the images that were just loaded, and waits for their pods.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Mode is how workloads get the new image.
type Mode string

// The modes.
const (
	SetImage Mode = "ref"     // They are changed to name its content reference.
	Restart  Mode = "restart" // They keep their tag, as Helm wrote it.
)

// Options are the settings of Run.
type Options struct {
	Mode      Mode
	Namespace string // Empty means all.
	// ByTag tells the repositories whose tags are different programs.
	// There, a container with another tag is left alone.
	ByTag func(repository string) bool
}

// Result is how one workload fared.
type Result struct {
	Workload string `json:"workload"`
	Changed  bool   `json:"changed"`
	Ready    bool   `json:"ready"`

	Pods []corev1.Pod `json:"-"` // Those of the new image.
}

const (
	// namePrefix, with a container's name, is the annotation that remembers which name a content reference stands for.
	namePrefix = "image.devload.dev/"
	// idPrefix, on the pods, holds the image that a restart was for.
	idPrefix    = "id.devload.dev/"
	restartedAt = "kubectl.kubernetes.io/restartedAt"
)

// Run changes the workloads that use the images, and returns once all are ready or have failed.
func Run(ctx context.Context, api *kube.Client, images []loaders.ImageReport, options Options) ([]Result, error) {
	workloads, err := api.Workloads(ctx, options.Namespace)
	if err != nil {
		return nil, fmt.Errorf("list the workloads: %w", err)
	}
	workloads = slices.DeleteFunc(workloads, func(w kube.Workload) bool { return len(options.usesOf(w, images)) == 0 })
	if len(workloads) == 0 {
		return nil, noWorkload(ctx, api, images, options)
	}
	results, failures := make([]Result, len(workloads)), make([]error, len(workloads))
	var running sync.WaitGroup
	for i, w := range workloads {
		running.Go(func() {
			results[i].Workload = w.String()
			if err := roll(ctx, api, w, options.usesOf(w, images), options.Mode, &results[i]); err != nil {
				failures[i] = problem.RolloutFailed.Errorf("roll out %s: %w", w, err)
			}
		})
	}
	running.Wait()
	return results, errors.Join(failures...)
}

func noWorkload(ctx context.Context, api *kube.Client, images []loaders.ImageReport, options Options) error {
	var names, elsewhere []string
	for _, each := range images {
		names = append(names, each.Name.Short())
	}
	where, fix := "any namespace", "apply your manifests first"
	all, _ := api.Workloads(ctx, "") // Only for the advice.
	for _, w := range all {
		switch {
		case len(options.usesOf(w, images)) > 0:
			elsewhere = append(elsewhere, w.Namespace)
		case len(Options{ByTag: options.ByTag}.usesOf(w, images)) > 0:
			fix = w.String() + " names another tag of it, which a restart would keep; " +
				"use Options.Rollout = RolloutSetImage"
		case len(Options{}.usesOf(w, images)) > 0:
			fix = fmt.Sprintf("%s names another tag of it, which may be another program; give the image that tag", w)
		}
	}
	if options.Namespace != "" {
		where = "namespace " + options.Namespace
	}
	slices.Sort(elsewhere)
	if len(elsewhere) > 0 {
		fix = "these namespaces have one, so set Options.Namespace or Options.AllNamespaces: " +
			strings.Join(slices.Compact(elsewhere), ", ")
	}
	return problem.NoWorkload.Errorf("no Deployment, StatefulSet or DaemonSet in %s uses %s; %s",
		where, strings.Join(names, " or "), fix)
}

func roll(ctx context.Context, api *kube.Client, w kube.Workload, uses []use, mode Mode, result *Result) (err error) {
	var patch kube.WorkloadPatch
	if mode == SetImage {
		patch, result.Changed = setImagePatch(w, uses)
	} else {
		pods, err := api.PodsOf(ctx, w)
		if err != nil {
			return err
		}
		patch, result.Changed = restartPatch(w, uses, pods)
	}
	if result.Changed {
		w, err = api.Patch(ctx, w, patch)
		if err != nil {
			return err
		}
	}
	result.Pods, err = await(ctx, api, w)
	result.Ready = err == nil
	return err
}

// Outdated describes the workloads that still name an older build of one of the images.
func Outdated(workloads []kube.Workload, images []loaders.ImageReport, options Options) (warnings []string) {
	for _, w := range workloads {
		for _, u := range options.usesOf(w, images) {
			if current, _ := image.ParseName(u.container.Image); current.IsRef() && current.Tag() != u.image.Ref.Tag() {
				const format = "%s still names the older build %s; set Options.Rollout to move it"
				warnings = append(warnings, fmt.Sprintf(format, w, current.Short()))
			}
		}
	}
	return warnings
}
