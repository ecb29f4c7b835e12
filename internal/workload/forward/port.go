package forward

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/netfault"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/event"
)

// Cluster is what a port needs from its owner. Calls may overlap.
type Cluster interface {
	// API is the present client. It changes when the cluster is made anew.
	API() *kube.Client
	// Outgoing returns a test for the pods that the rollouts now under way will replace.
	Outgoing() func(corev1.Pod) bool
}

// Port is an open port on loopback.
type Port struct {
	Address netip.AddrPort

	rule      Rule
	cluster   Cluster
	onNote    func(string)
	listeners []net.Listener
	// searching is held while a connection looks for its pod, so that waiting ones do not each ask the server.
	searching chan struct{}
	stop      context.CancelFunc
	serving   sync.WaitGroup

	mu       sync.Mutex
	lastNote string
}

// Open listens at once, whether or not the rule's target exists yet. The rule must have a namespace.
// onNote is told why a connection waits or fails.
func Open(ctx context.Context, rule Rule, cluster Cluster, onNote func(string)) (*Port, error) {
	listeners, err := listen(ctx, rule.LocalPort)
	if err != nil && rule.AnyLocalPort {
		listeners, err = listen(ctx, 0)
	}
	if netfault.IsAddressInUse(err) {
		return nil, fmt.Errorf("cannot forward to %s, since port %d of this machine is in use; "+
			"stop the program that has it, or choose another local port", rule.Target(), rule.LocalPort)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot forward to %s: %w; choose another local port", rule.Target(), err)
	}
	ctx, stop := context.WithCancel(event.Drop(ctx, event.Waiting))
	p := &Port{
		Address: netip.MustParseAddrPort(listeners[0].Addr().String()),
		rule:    rule, cluster: cluster, onNote: onNote, listeners: listeners,
		searching: make(chan struct{}, 1), stop: stop,
	}
	for _, listener := range listeners {
		p.serving.Go(func() { p.accept(ctx, listener) })
	}
	return p, nil
}

// listen takes both loopback addresses, since localhost may mean either.
func listen(ctx context.Context, port uint16) ([]net.Listener, error) {
	var config net.ListenConfig
	overIPv4, err := config.Listen(ctx, "tcp4", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, err
	}
	port = netip.MustParseAddrPort(overIPv4.Addr().String()).Port()
	overIPv6, err := config.Listen(ctx, "tcp6", fmt.Sprint("[::1]:", port))
	switch {
	case netfault.IsAddressInUse(err):
		return nil, errors.Join(err, overIPv4.Close())
	case err != nil:
		return []net.Listener{overIPv4}, nil //nolint:nilerr // The machine has no IPv6.
	}
	return []net.Listener{overIPv4, overIPv6}, nil
}

// Close ends the port's connections too.
func (p *Port) Close() {
	p.stop()
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
	p.serving.Wait()
}

func (p *Port) accept(ctx context.Context, listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err == nil {
			p.serving.Go(func() { p.serve(ctx, client) })
			continue
		}
		// The process may be out of files for a moment.
		if sleep.For(ctx, 100*time.Millisecond) != nil {
			return
		}
	}
}

// note tells a reason once, however many connections meet it. An empty one lets the next be told again.
func (p *Port) note(reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if reason != "" && reason != p.lastNote {
		p.onNote(fmt.Sprintf("A connection to port %d %s", p.Address.Port(), reason))
	}
	p.lastNote = reason
}
