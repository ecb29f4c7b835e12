package loaders

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/devload/devload/internal/base/relay"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/event"
)

// openServicePort opens a port on loopback that leads to a Service's first port, in one of its ready pods.
// The caller must close the port.
// Each connection has a stream of its own, so a client whose connection breaks can simply try again.
func openServicePort(ctx context.Context, api *kube.Client, namespace, name string) (*relay.Port, error) {
	service, err := kube.Services.Get(ctx, api, namespace, name)
	if err != nil {
		return nil, err
	}
	pods, err := api.PodsBehind(ctx, service)
	if err != nil {
		return nil, err
	}
	ready := slices.IndexFunc(pods, kube.IsReady)
	if ready < 0 || len(service.Spec.Ports) == 0 {
		return nil, fmt.Errorf("no pod of Service %s/%s is ready; see `kubectl -n %[1]s describe pods`",
			namespace, name)
	}
	pod, port := pods[ready], service.Spec.Ports[0]
	dial := func(ctx context.Context) (stream *kube.PodStream, err error) {
		err = kube.Retry(ctx, func() (err error) {
			stream, err = api.DialPod(ctx, pod, cmp.Or(port.TargetPort.IntVal, port.Port))
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("forward a port to pod %s/%s: %w", namespace, pod.Name, err)
		}
		return stream, nil
	}
	// A client would see a refusal only as a closed connection, so a trial finds it first.
	trial, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	go trial.Close() // It would wait for a network that has frozen.
	return relay.Listen(ctx, 0, func(ctx context.Context, c *relay.Connection) {
		stream, err := dial(ctx)
		if err == nil {
			err = c.Relay(ctx, stream, nil)
		}
		if err != nil && ctx.Err() == nil {
			event.Detailf(ctx, "A connection to Service %s/%s failed: %s", namespace, name, err)
		}
	})
}
