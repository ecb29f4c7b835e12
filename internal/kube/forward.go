package kube

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
)

// IsReady reports whether a pod serves, and is not on its way out.
func IsReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Forward opens a port on loopback that leads to a Service's first port, until stop.
// stop does not wait, since client-go's goodbye has no limit on a frozen link.
func (c *Client) Forward(ctx context.Context, namespace, name string) (address string, stop func(), err error) {
	service, err := Services.Get(ctx, c, namespace, name)
	if err != nil {
		return "", nil, err
	}
	pods, err := Pods.List(ctx, c, namespace, Selector{Labels: labels.FormatLabels(service.Spec.Selector)})
	if err != nil {
		return "", nil, err
	}
	ready := slices.IndexFunc(pods, IsReady)
	if ready < 0 || len(service.Spec.Ports) == 0 {
		return "", nil, fmt.Errorf("no pod of Service %s/%s is ready; see `kubectl -n %[1]s describe pods`", namespace, name)
	}
	port := service.Spec.Ports[0].Port
	if target := service.Spec.Ports[0].TargetPort.IntVal; target != 0 {
		port = target
	}
	return c.forwardPod(ctx, pods[ready], port)
}

func (c *Client) forwardPod(ctx context.Context, pod corev1.Pod, port int32) (string, func(), error) {
	address := c.address(Pods.path(pod.Namespace, pod.Name, "portforward"), nil)
	webSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, c.config)
	if err != nil {
		return "", nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return "", nil, err
	}
	dialer := portforward.NewFallbackDialerForStreaming(webSocket,
		spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address), needsSPDY)
	ctx, stop := context.WithCancel(silenced(ctx))
	ready, ended := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddressesForStreamingWithContext(ctx, dialer, []string{"127.0.0.1"}, []string{fmt.Sprintf("0:%d", port)}, ready, io.Discard, io.Discard)
	if err == nil {
		go func() { ended <- forwarder.ForwardPorts() }()
		select {
		case <-ready:
			var ports []portforward.ForwardedPort
			if ports, err = forwarder.GetPorts(); err == nil {
				return fmt.Sprintf("127.0.0.1:%d", ports[0].Local), stop, nil
			}
		case err = <-ended:
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-time.After(answerTimeout):
			err = fmt.Errorf("no answer within %s", answerTimeout)
		}
	}
	stop()
	return "", nil, fmt.Errorf("forward a port to pod %s/%s: %w", pod.Namespace, pod.Name, err)
}
