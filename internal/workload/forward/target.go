package forward

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/podnews"
)

// target is the pod that takes a connection.
type target struct {
	api *kube.Client
	pod corev1.Pod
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

// search is what one look at the cluster has found.
type search struct {
	choice
	api      *kube.Client
	port     intstr.IntOrString // Of the pods.
	obstacle string             // It says why the connection must wait, and is empty if it need not.
}

// awaitPods returns once there is a pod to try, or no reason to wait for one.
func (p *Port) awaitPods(ctx context.Context, since time.Time) (search, error) {
	select {
	case p.searching <- struct{}{}:
		defer func() { <-p.searching }()
	case <-ctx.Done():
		return search{}, context.Cause(ctx)
	}
	api := p.cluster.API()
	var found search
	check := func() (_ bool, err error) {
		found, err = p.findPods(ctx, api)
		if found.obstacle != "" && time.Since(since) >= quietWait {
			p.note(ctx, "waits, since "+found.obstacle)
		}
		return found.obstacle == "", err
	}
	// Most connections find their pod at once, and need no watch.
	if isFound, err := check(); isFound && err == nil {
		return found, nil
	}
	err := api.Until(ctx, kube.Wait{On: []kube.Subject{kube.Pods.Matching(p.rule.Namespace, kube.Selector{})}}, check)
	return found, err
}

func (p *Port) findPods(ctx context.Context, api *kube.Client) (search, error) {
	// This comes before the listing, so that a rollout which ends meanwhile cannot leave an old pod unmarked.
	isOutgoing := p.cluster.Outgoing()
	name := fmt.Sprintf("%s/%s", p.rule.Kind, p.rule.Name)
	pods, port, err := p.podsAndPort(ctx, api)
	if apierrors.IsNotFound(err) {
		return search{obstacle: fmt.Sprintf("namespace %s has no %s yet", p.rule.Namespace, name)}, nil
	}
	if err != nil {
		return search{}, err
	}
	behind := newLineup(pods, isOutgoing)
	found := search{choice: behind.choose(p.findStall(ctx, api, behind)), api: api, port: port}
	if len(found.pods) == 0 && !found.isLastTry {
		found.obstacle = cmp.Or(found.trouble, "no new pod of "+name+" is running")
	}
	return found, nil
}

// findStall times a stall from when any connection first met it, so that only the first connections wait it out.
func (p *Port) findStall(ctx context.Context, api *kube.Client, behind lineup) stall {
	var newest corev1.Pod
	var reason string
	switch {
	case behind.lacksNewPod():
		newest, reason = behind.outgoing[0], "no new pod has been created"
	case behind.awaitsStart():
		newest = behind.wanted[0]
		if why := podnews.Why(ctx, api, newest); why != "" {
			reason = fmt.Sprintf("pod %s cannot start: %s", newest.Name, why)
		}
	}
	if reason == "" {
		p.stalledPod = ""
		return stall{}
	}
	if p.stalledPod != newest.UID {
		p.stalledPod, p.stalledSince = newest.UID, time.Now()
	}
	return stall{reason: reason, lasted: time.Since(p.stalledSince)}
}

// podsAndPort lists the rule's pods, also those being deleted, and translates a Service's port to the pods' port.
func (p *Port) podsAndPort(ctx context.Context, api *kube.Client) ([]corev1.Pod, intstr.IntOrString, error) {
	rule := p.rule
	if rule.Kind != kindService {
		pods, err := podsOfWorkload(ctx, api, rule)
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

func podsOfWorkload(ctx context.Context, api *kube.Client, rule Rule) ([]corev1.Pod, error) {
	if rule.Kind == workload.Pod {
		pod, err := kube.Pods.Get(ctx, api, rule.Namespace, rule.Name)
		return []corev1.Pod{pod}, err
	}
	found, err := workload.Get(ctx, api, rule.Kind, rule.Namespace, rule.Name)
	if err != nil {
		return nil, err
	}
	selector := kube.Selector{Labels: metav1.FormatLabelSelector(found.Spec.Selector)}
	pods, err := kube.Pods.List(ctx, api, rule.Namespace, selector)
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !found.Owns(pod) }), err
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
