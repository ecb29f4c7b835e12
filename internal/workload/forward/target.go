package forward

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
)

// target is the pod that takes a connection.
type target struct {
	api  *kube.Client
	pod  corev1.Pod
	port int32
}

// awaitDeletion reports whether the pod's deletion begins before ctx ends.
func (t target) awaitDeletion(ctx context.Context) bool {
	// Most connections are short, and this delay spares them a watch.
	if sleep.For(ctx, 200*time.Millisecond) != nil {
		return false
	}
	namespace, name := t.pod.Namespace, t.pod.Name
	wait := kube.Wait{On: []kube.Subject{kube.Pods.Named(namespace, name)}, Background: true}
	err := t.api.Until(ctx, wait, func() (bool, error) {
		pod, err := kube.Pods.Get(ctx, t.api, namespace, name)
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return pod.UID != t.pod.UID || pod.DeletionTimestamp != nil, err
	})
	return err == nil
}

// awaitTarget returns once a pod runs that no rollout is about to replace.
func (p *Port) awaitTarget(ctx context.Context, since time.Time) (target, error) {
	select {
	case p.searching <- struct{}{}:
		defer func() { <-p.searching }()
	case <-ctx.Done():
		return target{}, context.Cause(ctx)
	}
	api := p.cluster.API()
	var found target
	check := func() (bool, error) {
		var obstacle string
		var err error
		found, obstacle, err = p.findTarget(ctx, api)
		if obstacle != "" && time.Since(since) >= quietWait {
			p.note(ctx, "waits, since "+obstacle)
		}
		return obstacle == "", err
	}
	// Most connections find their pod at once, and need no watch.
	if isFound, err := check(); isFound && err == nil {
		return found, nil
	}
	err := api.Until(ctx, kube.Wait{On: []kube.Subject{kube.Pods.Matching(p.rule.Namespace, kube.Selector{})}}, check)
	return found, err
}

// findTarget returns the newest pod that can take a connection, or else the reason why there is none yet.
func (p *Port) findTarget(ctx context.Context, api *kube.Client) (_ target, obstacle string, _ error) {
	// This comes before the listing, so that a rollout which ends meanwhile cannot leave an old pod unmarked.
	isOutgoing := p.cluster.Outgoing()
	name := fmt.Sprintf("%s/%s", p.rule.Kind, p.rule.Name)
	pods, port, err := p.podsAndPort(ctx, api)
	if apierrors.IsNotFound(err) {
		return target{}, fmt.Sprintf("namespace %s has no %s yet", p.rule.Namespace, name), nil
	}
	if err != nil {
		return target{}, "", err
	}
	best, exists := choosePod(slices.DeleteFunc(pods, isOutgoing))
	if !exists {
		return target{}, "no new pod of " + name + " is running", nil
	}
	number, err := portIn(best, port)
	return target{api: api, pod: best, port: number}, "", err
}

// choosePod needs only a running pod, as kubectl does: a pod that waits for a debugger is never ready.
// It prefers the pods of the newest images, unless they keep crashing. Among them, it prefers a ready pod.
func choosePod(pods []corev1.Pod) (_ corev1.Pod, exists bool) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
	})
	if len(pods) == 0 {
		return corev1.Pod{}, false
	}
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	newest := pods[max(0, slices.IndexFunc(pods, runsAllContainers))]
	for _, pod := range pods {
		if kube.IsReady(pod) && slices.Equal(imagesOf(pod), imagesOf(newest)) {
			return pod, true
		}
	}
	return newest, true
}

func runsAllContainers(pod corev1.Pod) bool {
	isStopped := func(status corev1.ContainerStatus) bool { return status.State.Running == nil }
	return !slices.ContainsFunc(pod.Status.ContainerStatuses, isStopped)
}

func imagesOf(pod corev1.Pod) (ids []string) {
	for _, status := range pod.Status.ContainerStatuses {
		ids = append(ids, status.ImageID)
	}
	return ids
}

// podsAndPort lists the rule's pods, and translates a Service's port to the pods' port.
func (p *Port) podsAndPort(ctx context.Context, api *kube.Client) ([]corev1.Pod, intstr.IntOrString, error) {
	rule := p.rule
	if rule.Kind != kindService {
		found, err := workload.Get(ctx, api, rule.Kind, rule.Namespace, rule.Name)
		if err != nil {
			return nil, rule.Port, err
		}
		pods, err := found.Pods(ctx, api)
		return pods, rule.Port, err
	}
	service, err := kube.Services.Get(ctx, api, rule.Namespace, rule.Name)
	if err != nil {
		return nil, rule.Port, err
	}
	port, err := targetPort(service, rule.Port)
	if err != nil {
		return nil, port, err
	}
	pods, err := api.PodsBehind(ctx, service)
	return pods, port, err
}

func targetPort(service corev1.Service, wanted intstr.IntOrString) (intstr.IntOrString, error) {
	if len(service.Spec.Selector) == 0 {
		return wanted, fmt.Errorf("service/%s selects no pods; forward to a workload instead", service.Name)
	}
	var offered []string
	for _, port := range service.Spec.Ports {
		if port.Protocol != corev1.ProtocolTCP {
			continue
		}
		if wanted == intstr.FromInt32(port.Port) || wanted == intstr.FromString(port.Name) {
			return port.TargetPort, nil
		}
		offered = append(offered, fmt.Sprint(port.Port))
	}
	return wanted, fmt.Errorf("service/%s has no TCP port %s; forward to one of these: %s",
		service.Name, wanted.String(), strings.Join(offered, ", "))
}

func portIn(pod corev1.Pod, port intstr.IntOrString) (int32, error) {
	if port.Type == intstr.Int {
		return port.IntVal, nil
	}
	for _, container := range kube.Containers(pod.Spec) {
		for _, named := range container.Ports {
			if named.Name == port.StrVal {
				return named.ContainerPort, nil
			}
		}
	}
	return 0, fmt.Errorf("pod %s has no port called %s; name it in the container's ports, or give a number",
		pod.Name, port.StrVal)
}
