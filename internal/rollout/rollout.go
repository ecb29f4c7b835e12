// Package rollout points workloads at the images that were just loaded, and waits for their pods.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/kube"
	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// Mode is how workloads get the new image.
type Mode string

// The modes.
const (
	Pin     Mode = "ref"     // They are changed to name its content reference.
	Restart Mode = "restart" // They keep their tag, as Helm wrote it.
)

// Options are the settings of Run.
type Options struct {
	Mode      Mode
	Namespace string // Empty means all.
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
	workloads = slices.DeleteFunc(workloads, func(w kube.Workload) bool { return len(usesOf(w, images, options.Mode)) == 0 })
	if len(workloads) == 0 {
		return nil, noWorkload(ctx, api, images, options)
	}
	results, failures := make([]Result, len(workloads)), make([]error, len(workloads))
	var running sync.WaitGroup
	for i, w := range workloads {
		running.Go(func() {
			results[i].Workload = w.String()
			if err := roll(ctx, api, w, usesOf(w, images, options.Mode), options.Mode, &results[i]); err != nil {
				failures[i] = problem.RolloutFailed.Errorf("roll out %s: %w", w, err)
			}
		})
	}
	running.Wait()
	return results, errors.Join(failures...)
}

// use is a container that runs one of the images.
type use struct {
	container corev1.Container
	image     loaders.ImageReport
}

func usesOf(w kube.Workload, images []loaders.ImageReport, mode Mode) (uses []use) {
	for _, container := range kube.Containers(w.Spec.Template.Spec) {
		current, _ := image.ParseName(container.Image)
		candidates := slices.DeleteFunc(slices.Clone(images), func(each loaders.ImageReport) bool {
			if mode == Restart {
				return current != each.Name
			}
			return current == "" || current.Repository() != each.Name.Repository() && current.Repository() != each.Source.Repository()
		})
		// Two images of one repository are told apart by the tag that the container has, or had.
		meant := slices.IndexFunc(candidates, func(each loaders.ImageReport) bool {
			return current == each.Name || current == each.Source || current.IsRef() && w.Annotations[namePrefix+container.Name] == string(each.Name)
		})
		if meant >= 0 || len(candidates) == 1 {
			uses = append(uses, use{container, candidates[max(meant, 0)]})
		}
	}
	return uses
}

func noWorkload(ctx context.Context, api *kube.Client, images []loaders.ImageReport, options Options) error {
	var names, elsewhere []string
	for _, each := range images {
		names = append(names, each.Name.Short())
	}
	where, fix := "any namespace", "apply your manifests first"
	all, _ := api.Workloads(ctx, "") // Only for the advice.
	for _, w := range all {
		if len(usesOf(w, images, options.Mode)) > 0 {
			elsewhere = append(elsewhere, w.Namespace)
		} else if len(usesOf(w, images, Pin)) > 0 {
			fix = fmt.Sprintf("%s names another tag of it, which a restart would keep; use plain --rollout", w)
		}
	}
	if options.Namespace != "" {
		where = "namespace " + options.Namespace
	}
	if slices.Sort(elsewhere); len(elsewhere) > 0 {
		fix = "these namespaces have one, so pass -n or -A: " + strings.Join(slices.Compact(elsewhere), ", ")
	}
	return problem.NoWorkload.Errorf("no Deployment, StatefulSet or DaemonSet in %s uses %s; %s", where, strings.Join(names, " or "), fix)
}

func roll(ctx context.Context, api *kube.Client, w kube.Workload, uses []use, mode Mode, result *Result) (err error) {
	var patch kube.WorkloadPatch
	if mode == Pin {
		patch, result.Changed = pinPatch(w, uses)
	} else {
		pods, err := api.PodsOf(ctx, w)
		if err != nil {
			return err
		}
		patch, result.Changed = restartPatch(uses, pods)
	}
	if result.Changed {
		if w, err = api.Patch(ctx, w, patch); err != nil {
			return err
		}
	}
	result.Pods, err = await(ctx, api, w)
	result.Ready = err == nil
	return err
}

func pinPatch(w kube.Workload, uses []use) (patch kube.WorkloadPatch, changed bool) {
	patch.Metadata.Annotations = map[string]string{}
	for _, u := range uses {
		// A loaded image cannot be pulled, and one in a registry must be.
		policy, hopeless := u.container.ImagePullPolicy, corev1.PullAlways
		if u.image.Source != "" {
			hopeless = corev1.PullNever
		}
		if policy == hopeless {
			policy = corev1.PullIfNotPresent
		}
		if current, _ := image.ParseName(u.container.Image); current == u.image.Ref && policy == u.container.ImagePullPolicy {
			continue
		}
		list := &patch.Spec.Template.Spec.Containers
		if slices.ContainsFunc(w.Spec.Template.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == u.container.Name }) {
			list = &patch.Spec.Template.Spec.InitContainers
		}
		*list = append(*list, kube.ContainerPatch{Name: u.container.Name, Image: string(u.image.Ref), ImagePullPolicy: policy})
		patch.Metadata.Annotations[namePrefix+u.container.Name], changed = string(u.image.Name), true
	}
	return patch, changed
}

func restartPatch(uses []use, pods []corev1.Pod) (patch kube.WorkloadPatch, stale bool) {
	annotations := map[string]string{restartedAt: time.Now().Format(time.RFC3339Nano)}
	for _, u := range uses {
		annotations[idPrefix+u.container.Name] = u.image.ID.String()
		stale = stale || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !u.runsIn(pod) })
	}
	patch.Spec.Template.Metadata.Annotations = annotations
	return patch, stale
}

// runsIn goes by the pod's image ID. For a pulled image that is a manifest's digest, so then by the last restart.
func (u use) runsIn(pod corev1.Pod) bool {
	for _, status := range kube.ContainerStatuses(pod) {
		id := kube.ImageID(status)
		if status.Name == u.container.Name && !strings.Contains(id, "@") {
			return id != "" && slices.ContainsFunc(u.image.Nodes, func(n loaders.NodeReport) bool { return n.ID.String() == id })
		}
	}
	return pod.Annotations[idPrefix+u.container.Name] == u.image.ID.String()
}

// Pinned describes the workloads that still name an older build of one of the images.
func Pinned(workloads []kube.Workload, images []loaders.ImageReport) (warnings []string) {
	for _, w := range workloads {
		for _, u := range usesOf(w, images, Pin) {
			if current, _ := image.ParseName(u.container.Image); current.IsRef() && current != u.image.Ref {
				warnings = append(warnings, fmt.Sprintf("%s still names the older build %s; pass --rollout to move it", w, current.Short()))
			}
		}
	}
	return warnings
}
