package ownregistry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/driver/registry"
	"github.com/devload/devload/pkg/event"
)

const startTimeout = 3 * time.Minute

// State is how devload's registry is doing.
type State struct {
	Serving bool `json:"serving"`
	// Relays counts the Ready Linux nodes that can pull from it, out of Nodes.
	Relays  int    `json:"relays"`
	Nodes   int    `json:"nodes"`
	Trouble string `json:"trouble,omitempty"` // It is the reason that a waiting pod gives.

	pullFails bool
}

// Ready reports whether the host can push and every node can pull.
func (s State) Ready() bool { return s.Serving && s.Relays == s.Nodes }

func readState(ctx context.Context, api *kube.Client) (state State, err error) {
	nodes, err := api.ListNodes(ctx)
	if err != nil {
		return state, err
	}
	pods, err := kube.Pods.List(ctx, api, registry.OwnNamespace, kube.Selector{Labels: "app.kubernetes.io/name"})
	if err != nil {
		return state, err
	}
	image, err := runningImage(ctx, api)
	if err != nil {
		return state, err
	}
	serves := func(role, node string) bool {
		return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			isOfRole := pod.Labels["app.kubernetes.io/name"] == role && pod.Spec.Containers[0].Image == image
			return isOfRole && pod.Spec.NodeName == node && kube.IsReady(pod)
		})
	}
	for _, node := range nodes {
		state.Serving = state.Serving || serves("registry", node.Name)
		if canRun(node) {
			state.Nodes++
			if serves("relay", node.Name) {
				state.Relays++
			}
		}
	}
	for _, pod := range pods {
		for _, container := range pod.Status.ContainerStatuses {
			waiting := container.State.Waiting
			if waiting != nil && waiting.Reason != "ContainerCreating" && pod.Spec.Containers[0].Image == image {
				why := cmp.Or(waiting.Message, waiting.Reason)
				state.Trouble = fmt.Sprintf("pod %s on %s: %s", pod.Name, pod.Spec.NodeName, why)
				state.pullFails = waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff"
			}
		}
	}
	return state, nil
}

func await(ctx context.Context, api *kube.Client, reached func(State) bool) error {
	deadline := time.Now().Add(startTimeout)
	wait := kube.Wait{On: []kube.Subject{kube.Pods.Matching(registry.OwnNamespace, kube.Selector{})}}
	return api.Until(ctx, wait, func() (bool, error) {
		state, err := readState(ctx, api)
		switch {
		case err != nil:
			return false, err
		case reached(state):
			return true, nil
		case state.pullFails:
			return false, problem.RegistryUnreachable.Errorf(
				"the registry's image is not on the nodes, and they cannot pull it (%s); "+
					"get it into your engine, from where devload loads it, or choose another with --image",
				state.Trouble)
		case time.Now().After(deadline):
			return false, problem.RegistryUnreachable.Errorf(
				"the registry is not ready after %s (%s); see `kubectl -n %s describe pods`",
				startTimeout, cmp.Or(state.Trouble, "its pods are pending"), registry.OwnNamespace)
		}
		return false, nil
	})
}

// Down removes what Up made, and the images stored there. It warns of data that it had to leave.
func Down(ctx context.Context, api *kube.Client) error {
	exists, err := ownNamespace(ctx, api)
	if err != nil {
		return err
	}
	advertised, err := advertisementIsOurs(ctx, api)
	if advertised {
		err = kube.ConfigMaps.Delete(ctx, api, registry.HostingNamespace, registry.HostingName)
	}
	if err != nil || !exists {
		return err
	}
	spec, err := runningSpec(ctx, api)
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return fmt.Errorf("find the node that has the registry's data: %w", err)
	case wipe(ctx, api, spec) != nil:
		event.Warnf(ctx, "its data is still in %s on %s; remove that folder there", dataFolder, spec.NodeName)
	}
	if err := kube.Namespaces.Delete(ctx, api, "", registry.OwnNamespace); err != nil {
		return err
	}
	return awaitRemoval(ctx, api)
}

// awaitRemoval waits for the namespace to go, since until then it cannot be made again.
func awaitRemoval(ctx context.Context, api *kube.Client) error {
	deadline := time.Now().Add(startTimeout)
	wait := kube.Wait{On: []kube.Subject{kube.Namespaces.Named("", registry.OwnNamespace)}}
	return api.Until(ctx, wait, func() (bool, error) {
		_, err := kube.Namespaces.Get(ctx, api, "", registry.OwnNamespace)
		switch {
		case apierrors.IsNotFound(err):
			return true, nil
		case err == nil && time.Now().After(deadline):
			return false, fmt.Errorf("the namespace %s is still terminating; see `kubectl describe namespace %[1]s`",
				registry.OwnNamespace)
		}
		return false, err
	})
}

func wipe(ctx context.Context, api *kube.Client, spec corev1.PodSpec) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	spec.Containers[0].Command = []string{"rm", "-rf", "/var/lib/registry/docker"}
	spec.Containers[0].ReadinessProbe = nil
	helper, err := api.StartHelper(ctx, registry.OwnNamespace, spec.NodeName, spec)
	if err != nil {
		return err
	}
	defer helper.Remove(ctx)
	return helper.Await(ctx, func(pod corev1.Pod) (bool, error) {
		stuck := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.State.Waiting != nil && c.State.Waiting.Reason != "ContainerCreating"
		})
		if stuck || pod.Status.Phase == corev1.PodFailed {
			return false, errors.New("the pod that removes the data failed")
		}
		return pod.Status.Phase == corev1.PodSucceeded, nil
	})
}
