package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
)

// replayLimit is how much of a client's first bytes is kept, in case the server does not listen yet.
const replayLimit = 1 << 20

// ErrMovedOn means that the client has begun a new request, which should go to the server's successor.
var ErrMovedOn = errors.New("the next request is for a newer server")

// requestLine starts a request of HTTP/1. It leaves out CONNECT, after which anything may follow.
var requestLine = regexp.MustCompile(`^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) \S+ HTTP/1\.[01]\r\n`)

// Stream leads to a server.
type Stream interface {
	io.Reader
	halfWriter
	// Close ends every Read and Write.
	Close()
	// Failure returns why the server was not reached, or nil. It is called after Read has ended without data.
	Failure(ctx context.Context) error
}

// halfWriter is the direction of a stream from the client to the server.
type halfWriter interface {
	io.Writer
	CloseWrite()
}

// Connection is one client's connection. It may be relayed to several streams in turn.
type Connection struct {
	client  net.Conn
	pending chan []byte // It carries what the client sends, and is closed when the client has no more.
	isHTTP  bool        // The client began with a request of HTTP/1.

	// replay is what the next stream gets first: all that the client has sent, until isCommitted is set.
	replay []byte
	// isCommitted is true once the server has answered, or the client has sent too much to keep.
	isCommitted     bool
	hasAnswered     atomic.Bool
	serverSpokeLast atomic.Bool
}

// HasAnswer reports whether the latest stream has sent the client anything.
func (c *Connection) HasAnswer() bool { return c.hasAnswered.Load() }

// CanReplay reports whether another stream could still get all that the client has sent.
func (c *Connection) CanReplay() bool { return !c.isCommitted }

// Relay copies in both directions until the server has no more to send, and then closes the stream.
//
// If isLeaving reports true between two requests of HTTP/1, Relay returns ErrMovedOn, and the next call sends the new
// request. It never cuts an answer short. isLeaving may be nil.
func (c *Connection) Relay(ctx context.Context, to Stream, isLeaving func() bool) error {
	ctx, end := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() {
		<-ctx.Done()
		to.Close()
	})
	var hasMovedOn bool
	helpers.Go(func() {
		hasMovedOn = c.send(ctx, to, isLeaving)
		if hasMovedOn {
			end()
		}
	})
	_, _ = io.Copy(answerWriter{c}, to) // Failure gives the reason, where one matters.
	var err error
	if !c.HasAnswer() {
		err = to.Failure(ctx)
	}
	end()
	helpers.Wait()
	if hasMovedOn {
		c.hasAnswered.Store(false)
		return ErrMovedOn
	}
	return err
}

// readClient calls onBroken if the connection fails. A client that has only finished sending may still want its answer.
func (c *Connection) readClient(ctx context.Context, onBroken func()) {
	defer close(c.pending)
	// Two buffers are enough, since the receiver is done with a piece when it takes the next.
	buffer, spare := make([]byte, 32<<10), make([]byte, 32<<10)
	for {
		size, err := c.client.Read(buffer)
		if size > 0 {
			select {
			case c.pending <- buffer[:size]:
				buffer, spare = spare, buffer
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

// send passes the client's bytes on, until a request comes that is for the next server. That request is left in replay.
//
// A pod may take half a minute to stop, and a browser that keeps its connection would get old pages for that long.
// A new request of HTTP/1 proves that the last answer is complete. Any other conversation stays with its server.
func (c *Connection) send(ctx context.Context, to halfWriter, isLeaving func() bool) (hasMovedOn bool) {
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
		isNewRequest := c.serverSpokeLast.Swap(false) && c.isHTTP && requestLine.Match(next)
		switch {
		case isNewRequest && isLeaving != nil && isLeaving():
			c.replay, c.isCommitted = slices.Clone(next), false
			return true
		case c.isCommitted || c.HasAnswer() || len(c.replay)+len(next) > replayLimit:
			c.replay, c.isCommitted = nil, true
		default:
			c.replay = append(c.replay, next...)
		}
	}
}

// answerWriter passes the server's bytes to the client.
type answerWriter struct{ *Connection }

func (w answerWriter) Write(data []byte) (int, error) {
	w.hasAnswered.Store(true)
	w.serverSpokeLast.Store(true)
	return w.client.Write(data)
}
