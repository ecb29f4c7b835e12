package forward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/internal/driver/kube"
)

const (
	// longestWait is how long a connection waits for a pod. It is as long as a rollout may take.
	longestWait = 3 * time.Minute
	// quietWait is how long it waits before the user is told why.
	quietWait  = 5 * time.Second
	retryPause = 100 * time.Millisecond
	// replayLimit is how much of a client's first bytes is kept, in case the pod does not listen yet.
	replayLimit = 1 << 20
	// drainTime is how long a client may go on sending to a pod that is on its way out.
	drainTime = 2 * time.Second
	// watchDelay spares the short connections, which are most, a watch on their pod.
	watchDelay = 200 * time.Millisecond
	// lull is the silence after which an answer is taken to be complete.
	lull = 200 * time.Millisecond
)

var errWaitedTooLong = fmt.Errorf("no pod took it within %s", longestWait)

// connection is one client's, across its tries to reach a pod.
type connection struct {
	client  net.Conn
	pending chan []byte // What the client sends. It is closed when the client has no more.
	// replay is all that has been taken from pending, until that is too much or the pod has answered.
	replay      []byte
	isCommitted bool
	// lastAnswer is when the pod last sent something, or nil if the client has sent something since.
	lastAnswer  atomic.Pointer[time.Time]
	hasAnswered atomic.Bool
	sends       atomic.Int64 // How many pieces the client has sent.
}

func (p *Port) serve(ctx context.Context, client net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	c := &connection{client: client, pending: make(chan []byte)}
	var reading sync.WaitGroup
	reading.Go(func() { c.readClient(ctx, cancel) })
	stopClosing := context.AfterFunc(ctx, func() { _ = client.Close() })
	defer stopClosing()

	err := p.connect(ctx, c)
	if err != nil && ctx.Err() == nil {
		p.note("failed: " + err.Error())
	}
	cancel()
	_ = client.Close()
	reading.Wait()
}

// connect tries again for as long as it is certain that no program has seen the client's bytes.
// A pod with no readiness probe is ready before its program listens.
func (p *Port) connect(ctx context.Context, c *connection) error {
	began := time.Now()
	waiting, cancel := context.WithTimeoutCause(ctx, longestWait, errWaitedTooLong)
	defer cancel()
	for {
		found, err := p.awaitTarget(waiting, began)
		if err != nil {
			return err
		}
		stream, err := found.api.DialPod(waiting, found.pod, found.port)
		mayRetry := !apierrors.IsForbidden(err)
		if err == nil {
			err = c.relay(ctx, found, stream)
			mayRetry = errors.Is(err, kube.ErrNotListening) && !c.isCommitted
		}
		if c.hasAnswered.Load() {
			p.note("")
			return nil // How a conversation ends is between the client and the program.
		}
		if err == nil || !mayRetry {
			return err
		}
		if time.Since(began) >= quietWait {
			p.note(fmt.Sprintf("waits for port %d of pod %s: %s", found.port, found.pod.Name, err))
		}
		if err := sleep.For(waiting, retryPause); err != nil {
			return err
		}
	}
}

// readClient calls onBroken unless the client has only finished sending, since it may still wait for the answer.
func (c *connection) readClient(ctx context.Context, onBroken func()) {
	defer close(c.pending)
	for {
		buffer := make([]byte, 32<<10)
		size, err := c.client.Read(buffer)
		if size > 0 {
			select {
			case c.pending <- buffer[:size]:
			case <-ctx.Done():
				return
			}
		}
		if err != nil {
			if !errors.Is(err, io.EOF) {
				onBroken()
			}
			return
		}
	}
}

// relay returns when the pod has no more to send.
func (c *connection) relay(ctx context.Context, to target, stream *kube.PodStream) error {
	ctx, cancel := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel()
	helpers.Go(func() {
		<-ctx.Done()
		stream.Close()
	})
	helpers.Go(func() { c.send(ctx, stream) })
	helpers.Go(func() {
		c.awaitDeparture(ctx, to)
		cancel()
	})
	_, _ = io.Copy(answerWriter{c}, stream) // The node tells why a stream has ended.
	if c.hasAnswered.Load() {
		return nil
	}
	return stream.Failure(ctx)
}

func (c *connection) send(ctx context.Context, stream *kube.PodStream) {
	for next := c.replay; ; {
		if len(next) > 0 {
			if _, err := stream.Write(next); err != nil {
				return
			}
		}
		var isOpen bool
		select {
		case next, isOpen = <-c.pending:
		case <-ctx.Done():
			return
		}
		if !isOpen {
			stream.CloseWrite()
			return
		}
		c.lastAnswer.Store(nil)
		c.sends.Add(1)
		c.replay = append(c.replay, next...)
		if c.isCommitted || c.hasAnswered.Load() || len(c.replay) > replayLimit {
			c.replay, c.isCommitted = nil, true
		}
	}
}

// answerWriter passes the pod's bytes to the client.
type answerWriter struct{ *connection }

func (w answerWriter) Write(data []byte) (int, error) {
	w.hasAnswered.Store(true)
	w.lastAnswer.Store(nil) // A slow client is no silence.
	size, err := w.client.Write(data)
	w.lastAnswer.Store(new(time.Now()))
	return size, err
}

// awaitDeparture returns when the pod is being deleted and has finished its answer, or when ctx ends.
// A pod may take half a minute to stop, and a browser that keeps its connection would get old pages for that long.
func (c *connection) awaitDeparture(ctx context.Context, from target) {
	if sleep.For(ctx, watchDelay) != nil {
		return
	}
	namespace, name := from.pod.Namespace, from.pod.Name
	wait := kube.Wait{On: []kube.Subject{kube.Pods.Named(namespace, name)}, Background: true}
	err := from.api.Until(ctx, wait, func() (bool, error) {
		pod, err := kube.Pods.Get(ctx, from.api, namespace, name)
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return pod.UID != from.pod.UID || pod.DeletionTimestamp != nil, err
	})
	if err != nil {
		<-ctx.Done() // The connection ends with the pod all the same.
		return
	}
	left, sends := time.Now(), c.sends.Load()
	for sleep.For(ctx, lull/10) == nil {
		last := c.lastAnswer.Load()
		isQuiet := last != nil && time.Since(*last) >= lull
		if isQuiet || c.sends.Load() > sends && time.Since(left) >= drainTime {
			return
		}
	}
}
