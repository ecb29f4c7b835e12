package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// replayLimit is how much of a client's first bytes is kept, in case the server does not listen yet.
	replayLimit = 1 << 20
	pieceSize   = 32 << 10
)

// ErrMovedOn means that the client has begun a new request, which should go to the server's successor.
var ErrMovedOn = errors.New("the next request is for a newer server")

// Stream leads to a server.
type Stream interface {
	io.ReadWriter
	// CloseWrite tells the server that the client has no more to send.
	CloseWrite()
	// Close ends every Read and Write.
	Close()
	// Failure returns why the server was not reached, or nil. It is called after Read has ended without data.
	Failure(ctx context.Context) error
}

// Connection is one client's connection. It may be relayed to several streams in turn.
type Connection struct {
	client  net.Conn
	pending chan []byte // It carries what the client sends, and is closed when the client has no more.

	// replay is what the next stream gets first: all that the client has sent, until isCommitted is set.
	replay []byte
	// isCommitted is true once the server has answered, or the client has sent too much to keep.
	isCommitted bool
	hasAnswered atomic.Bool
}

// HasAnswer reports whether the latest stream has sent the client anything.
func (c *Connection) HasAnswer() bool { return c.hasAnswered.Load() }

// CanReplay reports whether another stream could still get all that the client has sent.
func (c *Connection) CanReplay() bool { return !c.isCommitted }

// Relay copies in both directions until the server has no more to send, and then closes the stream.
//
// If a request of HTTP/1 comes after all earlier answers have ended, and isLeaving reports true, Relay returns
// ErrMovedOn, and the next call sends that request. It never cuts an answer short. isLeaving may be nil.
func (c *Connection) Relay(ctx context.Context, to Stream, isLeaving func() bool) error {
	ctx, end := context.WithCancel(ctx)
	talk := newConversation()
	defer talk.close()
	talk.isOpaque = isLeaving == nil // A client that never moves needs no parsing.
	var helpers sync.WaitGroup
	helpers.Go(func() {
		<-ctx.Done()
		to.Close()
	})
	var hasMovedOn bool
	helpers.Go(func() {
		hasMovedOn = c.send(ctx, to, talk, isLeaving)
		if hasMovedOn {
			end()
		}
	})
	_, _ = io.Copy(answerWriter{c, talk}, to) // Failure gives the reason, where one matters.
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
	buffer, spare := make([]byte, pieceSize), make([]byte, pieceSize)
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
// Only HTTP/1 shows where an answer ends, so any other conversation stays with its server.
func (c *Connection) send(ctx context.Context, to Stream, talk *conversation, isLeaving func() bool) (hasMovedOn bool) {
	for next := c.replay; ; {
		if len(next) > 0 {
			talk.hear(talk.requests, next)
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
		switch {
		case talk.isAtRest() && requestLine.Match(next) && isLeaving():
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
type answerWriter struct {
	*Connection
	talk *conversation
}

func (w answerWriter) Write(data []byte) (int, error) {
	w.hasAnswered.Store(true)
	w.talk.hear(w.talk.answers, data)
	return w.client.Write(data)
}
