package relay

import (
	"bufio"
	"io"
	"iter"
	"net/http"
	"regexp"
	"sync"
)

// requestLine starts a request of HTTP/1.
var requestLine = regexp.MustCompile(`^[A-Z]+ \S+ HTTP/1\.[01]\r\n`)

// conversation reads along on one stream, to know when every request of HTTP/1 has had its whole answer.
// A pause proves nothing, and nor does a new request, since a client may send that before an answer has ended.
type conversation struct {
	mu                sync.Mutex
	requests, answers *parser
	// isOpaque is true once either side has sent what is not HTTP/1, or the two have agreed on another protocol.
	isOpaque   bool
	isSending  bool            // The client is amid a request.
	unanswered []*http.Request // The oldest comes first.
	answered   int
}

// newConversation returns one that the caller must close.
func newConversation() *conversation {
	c := &conversation{}
	c.requests, c.answers = startParser(c.readRequests), startParser(c.readAnswers)
	return c
}

func (c *conversation) close() {
	c.requests.stop()
	c.answers.stop()
}

// isAtRest reports whether the client has had an answer, and waits for nothing more.
func (c *conversation) isAtRest() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.isOpaque && !c.isSending && len(c.unanswered) == 0 && c.answered > 0
}

// hear must get each piece before the other side does, since that side may reply at once.
func (c *conversation) hear(from *parser, piece []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isOpaque = c.isOpaque || !from.feed(piece)
}

func (c *conversation) readRequests(from *bufio.Reader) {
	for {
		if _, err := from.Peek(1); err != nil {
			return
		}
		// The parser would keep all of another protocol's bytes while it looks for the end of a line.
		if start, _ := from.Peek(from.Buffered()); !requestLine.Match(start) {
			return
		}
		c.isSending = true
		request, err := http.ReadRequest(from)
		if err != nil || request.Method == http.MethodConnect {
			return
		}
		c.unanswered = append(c.unanswered, request)
		if _, err := io.Copy(io.Discard, request.Body); err != nil {
			return
		}
		c.isSending = false
	}
}

func (c *conversation) readAnswers(from *bufio.Reader) {
	for {
		if _, err := from.Peek(1); err != nil || len(c.unanswered) == 0 {
			return
		}
		answer, err := http.ReadResponse(from, c.unanswered[0]) //nolint:bodyclose // It holds nothing open.
		if err != nil || answer.StatusCode == http.StatusSwitchingProtocols {
			return
		}
		if _, err := io.Copy(io.Discard, answer.Body); err != nil {
			return
		}
		if answer.StatusCode >= http.StatusOK { // An interim answer, such as 100 Continue, is followed by another.
			c.unanswered = c.unanswered[1:]
			c.answered++
		}
	}
}

// parser runs a function that reads as a coroutine, so that it can be fed, and has read a piece when feed returns.
type parser struct {
	unread []byte
	pause  func(struct{}) bool
	resume func() (struct{}, bool)
	stop   func()
}

func startParser(parse func(*bufio.Reader)) *parser {
	p := &parser{}
	p.resume, p.stop = iter.Pull(func(pause func(struct{}) bool) {
		p.pause = pause
		parse(bufio.NewReaderSize(p, pieceSize))
	})
	return p
}

// feed reports whether the function reads on.
func (p *parser) feed(piece []byte) bool {
	p.unread = piece
	_, isReading := p.resume()
	return isReading
}

func (p *parser) Read(into []byte) (int, error) {
	for len(p.unread) == 0 {
		if !p.pause(struct{}{}) {
			return 0, io.ErrClosedPipe
		}
	}
	size := copy(into, p.unread)
	p.unread = p.unread[size:]
	return size, nil
}
