package forward

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/base/netfault"
	"github.com/devload/devload/internal/base/relay"
	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/event"
)

const (
	// longestWait is how long a connection waits for a pod. It is as long as a rollout may take.
	longestWait = 3 * time.Minute
	// quietWait is how long a connection waits before the user hears why.
	quietWait  = 5 * time.Second
	retryPause = 100 * time.Millisecond
)

var errWaitedTooLong = fmt.Errorf("no pod took it within %s", longestWait)

// Cluster is what a port needs from its owner. Calls may overlap.
type Cluster interface {
	// API returns the current client, which changes when the cluster is made anew.
	API() *kube.Client
	// Outgoing returns a test for the pods that the rollouts now under way will replace.
	Outgoing() func(corev1.Pod) bool
}

// Port is a port on loopback whose connections each go to the newest pod that can serve them.
type Port struct {
	*relay.Port

	rule    Rule
	cluster Cluster
	// searching is held while a connection looks for its pod, so that waiting connections do not each ask the server.
	searching chan struct{}
	// stalledPod was the newest pod when a stall was first seen, at stalledSince. searching guards both.
	stalledPod   types.UID
	stalledSince time.Time

	service atomic.Pointer[serviceCopy]

	mu       sync.Mutex
	lastNote string
}

// Open listens at once, whether or not the rule's target exists yet. The rule must have a namespace.
// When a connection waits, fails or goes to an older build, the port emits a note that says why.
func Open(ctx context.Context, rule Rule, cluster Cluster) (*Port, error) {
	ctx = event.Drop(ctx, event.Waiting)
	p := &Port{rule: rule, cluster: cluster, searching: make(chan struct{}, 1)}
	p.mu.Lock() // A note of the first connection must wait for the address.
	defer p.mu.Unlock()
	var err error
	p.Port, err = relay.Listen(ctx, rule.LocalPort, p.serve)
	if err != nil && rule.AnyLocalPort {
		p.Port, err = relay.Listen(ctx, 0, p.serve)
	}
	if netfault.IsAddressInUse(err) {
		return nil, fmt.Errorf("cannot forward to %s, since port %d of this machine is in use; "+
			"stop the program that has it, or choose another local port", rule.Target(), rule.LocalPort)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot forward to %s: %w; choose another local port", rule.Target(), err)
	}
	return p, nil
}

func (p *Port) serve(ctx context.Context, c *relay.Connection) {
	err := p.connect(ctx, c)
	for errors.Is(err, relay.ErrMovedOn) {
		err = p.connect(ctx, c)
	}
	if err != nil && ctx.Err() == nil {
		p.note(ctx, "failed: "+err.Error())
	}
}

// connect tries again for as long as it is certain that no program has seen the client's bytes,
// since a pod runs before its program listens.
func (p *Port) connect(ctx context.Context, c *relay.Connection) error {
	began := time.Now()
	waiting, cancel := context.WithTimeoutCause(ctx, longestWait, errWaitedTooLong)
	defer cancel()
	for {
		found, err := p.awaitPods(waiting, began)
		if err != nil {
			return err
		}
		var refusals []error
		for _, pod := range found.pods {
			mayRetry, err := p.offer(ctx, c, found, pod)
			if !mayRetry {
				return err
			}
			refusals = append(refusals, err)
		}
		if found.isLastTry {
			return errors.New(found.trouble)
		}
		if time.Since(began) >= quietWait {
			p.note(ctx, "waits for "+refusals[0].Error())
		}
		if err := sleep.For(waiting, retryPause); err != nil {
			return err
		}
	}
}

// offer relays the connection to one pod. If mayRetry is true, err says why the pod has not taken it.
func (p *Port) offer(ctx context.Context, c *relay.Connection, found search, pod corev1.Pod) (mayRetry bool, _ error) {
	port, err := portIn(pod, found.port)
	if err != nil {
		// Only the first choice must have a named port, since a rollout may be what adds it.
		return pod.UID != found.pods[0].UID, err
	}
	stream, err := found.api.DialPod(ctx, pod, port)
	mayRetry = !apierrors.IsForbidden(err)
	if err == nil {
		announced := &announcedStream{Stream: stream, onAnswer: func() { p.note(ctx, found.describe(pod)) }}
		err = p.relayTo(ctx, c, target{api: found.api, pod: pod}, announced)
		mayRetry = errors.Is(err, kube.ErrNotListening) && c.CanReplay()
	}
	if c.HasAnswer() || err == nil {
		return false, nil // How a conversation ends is between the client and the program.
	}
	return mayRetry, fmt.Errorf("port %d of pod %s: %w", port, pod.Name, err)
}

// announcedStream calls a function before it passes on the pod's first bytes.
type announcedStream struct {
	relay.Stream
	onAnswer func()
	once     sync.Once
}

func (s *announcedStream) Read(data []byte) (int, error) {
	size, err := s.Stream.Read(data)
	if size > 0 {
		s.once.Do(s.onAnswer)
	}
	return size, err
}

// relayTo lets the client leave the pod once a rollout is about to replace that pod, or it is being deleted.
func (p *Port) relayTo(ctx context.Context, c *relay.Connection, to target, stream relay.Stream) error {
	var isDeleted atomic.Bool
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() { isDeleted.Store(to.awaitDeletion(ctx)) })
	return c.Relay(ctx, stream, func() bool { return isDeleted.Load() || p.cluster.Outgoing()(to.pod) })
}

// note emits a reason once, however many connections meet it. After an empty reason, it may be emitted again.
func (p *Port) note(ctx context.Context, reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if reason != "" && reason != p.lastNote {
		event.Notef(ctx, "A connection to port %d %s", p.Address.Port(), reason)
	}
	p.lastNote = reason
}
