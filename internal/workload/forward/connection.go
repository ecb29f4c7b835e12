package forward

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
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
	// watchDelay spares the short connections, which are most, a watch on their pod.
	watchDelay = 200 * time.Millisecond
)

var (
	errWaitedTooLong = fmt.Errorf("no pod took it within %s", longestWait)
	errMovedOn       = errors.New("the next request is for a newer pod")
)

// requestLine starts a request of HTTP/1. It leaves out CONNECT, after which anything may follow.
var requestLine = regexp.MustCompile(`^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) \S+ HTTP/1\.[01]\r\n`)

// connection is one client's, across its tries to reach a pod.
type connection struct {
	client  net.Conn
	pending chan []byte // What the client sends. It is closed when the client has no more.
	// replay is all that has been taken from pending, until that is too much or the pod has answered.
	replay       []byte
	isCommitted  bool
	hasAnswered  atomic.Bool // The present pod has sent something.
	podSpokeLast atomic.Bool
	isHTTP       bool // The client began with a request of HTTP/1.
}

func (p *Port) serve(ctx context.Context, client net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	c := &connection{client: client, pending: make(chan []byte)}
	var reading sync.WaitGroup
	reading.Go(func() { c.readClient(ctx, cancel) })
	stopClosing := context.AfterFunc(ctx, func() { _ = client.Close() })
	defer stopClosing()

	err := p.connect(ctx, c)
	for errors.Is(err, errMovedOn) {
		c.hasAnswered.Store(false)
		err = p.connect(ctx, c)
	}
	if err != nil && ctx.Err() == nil {
		p.note("failed: " + err.Error())
	}
	cancel()
	_ = client.Close()
	reading.Wait()
}

// connect tries again for as long as it is certain that no program has seen the client's bytes.
// A pod runs before its program listens.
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
			err = p.relay(ctx, c, found, stream)
			mayRetry = errors.Is(err, kube.ErrNotListening) && !c.isCommitted
		}
		if errors.Is(err, errMovedOn) {
			return err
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

// relay returns when the pod has no more to send, or with errMovedOn. It never cuts an answer short.
func (p *Port) relay(ctx context.Context, c *connection, to target, stream *kube.PodStream) error {
	relaying, end := context.WithCancel(ctx)
	var isDeleted atomic.Bool
	isLeaving := func() bool { return isDeleted.Load() || p.cluster.Outgoing()(to.pod) }
	var helpers sync.WaitGroup
	helpers.Go(func() {
		<-relaying.Done()
		stream.Close()
	})
	helpers.Go(func() { isDeleted.Store(to.awaitDeletion(relaying)) })
	var hasMovedOn bool
	helpers.Go(func() {
		hasMovedOn = c.send(relaying, stream, isLeaving)
		if hasMovedOn {
			end()
		}
	})
	_, _ = io.Copy(answerWriter{c}, stream) // The node tells why a stream has ended.
	var err error
	if !c.hasAnswered.Load() {
		err = stream.Failure(relaying)
	}
	end()
	helpers.Wait()
	if hasMovedOn {
		return errMovedOn
	}
	return err
}

// podWriter is the client's direction of a stream to a pod.
type podWriter interface {
	io.Writer
	CloseWrite()
}

// send passes the client's bytes on, until a request comes that is for the next pod. That is left in replay.
//
// A pod may take half a minute to stop, and a browser that keeps its connection would get old pages for that long.
// A new request of HTTP/1 proves that the last answer is complete. Any other conversation stays with its pod.
func (c *connection) send(ctx context.Context, to podWriter, isLeaving func() bool) (hasMovedOn bool) {
	for next := c.replay; ; {
		if len(next) > 0 {
			if _, err := to.Write(next); err != nil {
				return false
			}
		}
		var isOpen bool
		select {
		case next, isOpen = <-c.pending:
		case <-ctx.Done():
			return false
		}
		if !isOpen {
			to.CloseWrite()
			return false
		}
		if c.replay == nil && !c.isCommitted {
			c.isHTTP = requestLine.Match(next)
		}
		if c.podSpokeLast.Swap(false) && c.isHTTP && requestLine.Match(next) && isLeaving() {
			c.replay, c.isCommitted = next, false
			return true
		}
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
	w.podSpokeLast.Store(true)
	return w.client.Write(data)
}

// awaitDeletion reports whether the pod is being deleted before ctx ends.
func (t target) awaitDeletion(ctx context.Context) bool {
	if sleep.For(ctx, watchDelay) != nil {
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
