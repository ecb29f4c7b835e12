package kube

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/devload/devload/internal/base/sleep"
)

// Forward opens a port on loopback that leads to a Service's first port, until stop.
// Once stop returns, no new connection is made. stop does not wait for client-go to close the last one,
// since that never ends if the network has frozen.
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
		return "", nil, fmt.Errorf("no pod of Service %s/%s is ready; see `kubectl -n %[1]s describe pods`",
			namespace, name)
	}
	port := service.Spec.Ports[0].Port
	if target := service.Spec.Ports[0].TargetPort.IntVal; target != 0 {
		port = target
	}
	ctx, cancel := context.WithCancel(withoutLogging(ctx))
	tunnel := &forwarding{client: c, pod: pods[ready], podPort: port}
	if err := tunnel.open(ctx); err != nil {
		cancel()
		return "", nil, fmt.Errorf("forward a port to pod %s/%s: %w", namespace, tunnel.pod.Name, err)
	}
	address = fmt.Sprintf("127.0.0.1:%d", tunnel.localPort)
	var keeping sync.WaitGroup
	keeping.Go(func() { tunnel.keepOpen(ctx) })
	stop = func() {
		cancel()
		keeping.Wait()
	}
	return address, stop, nil
}

// forwarding is a port on loopback that leads to a port of a pod.
type forwarding struct {
	client  *Client
	pod     corev1.Pod
	podPort int32

	localPort uint16     // Zero until the system has chosen one.
	ended     chan error // Receives once the current connection is over and its port is closed.
}

// keepOpen connects anew on the same port when the connection breaks, so that the port's user can simply try again.
func (f *forwarding) keepOpen(ctx context.Context) {
	for {
		select {
		case <-f.ended:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
		if err := f.open(ctx); err != nil {
			return // The port's user finds it closed, and reports that.
		}
		// A connection that breaks at once must not make this loop spin.
		if err := sleep.For(ctx, firstPause); err != nil {
			return
		}
	}
}

func (f *forwarding) open(ctx context.Context) error {
	return f.client.retryUpgrade(ctx, func(config *rest.Config) error { return f.connect(ctx, config) })
}

func (f *forwarding) connect(ctx context.Context, config *rest.Config) error {
	dialer, err := f.client.portDialer(config, f.pod)
	if err != nil {
		return err
	}
	ready := make(chan struct{})
	ports := []string{fmt.Sprintf("%d:%d", f.localPort, f.podPort)}
	forwarder, err := portforward.NewOnAddressesForStreamingWithContext(
		ctx, dialer, []string{"127.0.0.1"}, ports, ready, io.Discard, io.Discard)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case <-ready:
	case err := <-ended:
		return cmp.Or(err, context.Cause(ctx))
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(answerTimeout):
		return timeoutError{answerTimeout}
	}
	opened, err := forwarder.GetPorts()
	if err != nil {
		return err
	}
	f.localPort = opened[0].Local
	f.ended = ended
	return nil
}

func (c *Client) portDialer(config *rest.Config, pod corev1.Pod) (httpstream.Dialer, error) {
	address := Pods.object(c, http.MethodPost, pod.Namespace, pod.Name).SubResource("portforward").URL()
	overWebSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	overSPDY := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address)
	return portforward.NewFallbackDialerForStreaming(overWebSocket, overSPDY, needsSPDY), nil
}
