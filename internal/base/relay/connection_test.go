package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
)

// pipedStream leads to the other end of a net.Pipe.
type pipedStream struct{ net.Conn }

func (pipedStream) CloseWrite() {}

func (s pipedStream) Close() { _ = s.Conn.Close() }

func (pipedStream) Failure(context.Context) error { return nil }

// play relays a script, in which "> " begins a piece from the client and "< " one from a server that is leaving.
// It checks that each piece arrives, unless the last one makes the connection move on.
func play(t *testing.T, script []string) (hasMovedOn bool) {
	t.Helper()
	client, clientsEnd := net.Pipe()
	server, serversEnd := net.Pipe()
	defer client.Close()
	defer server.Close()
	c := &Connection{client: clientsEnd, pending: make(chan []byte)}
	go c.readClient(t.Context(), func() {})
	ended := make(chan error, 1)
	go func() { ended <- c.Relay(t.Context(), pipedStream{serversEnd}, func() bool { return true }) }()
	for i, line := range script {
		from, to, piece := client, server, line[2:]
		if strings.HasPrefix(line, "<") {
			from, to = server, client
		}
		_, _ = io.WriteString(from, piece) // The read shows a failure.
		got := make([]byte, len(piece))
		if _, err := io.ReadFull(to, got); err == nil && string(got) == piece {
			continue
		}
		if i < len(script)-1 || !errors.Is(<-ended, ErrMovedOn) || string(c.replay) != piece {
			t.Fatalf("%q has not arrived, and %q is kept for the next server", line, c.replay)
		}
		return true
	}
	return false
}

func TestAConnectionMovesOnOnlyWhenEveryAnswerHasEnded(t *testing.T) {
	const (
		get     = "> GET / HTTP/1.1\r\n\r\n"
		head    = "> HEAD / HTTP/1.1\r\n\r\n"
		post    = "> POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 18\r\n\r\n"
		sized   = "< HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"
		whole   = sized + "body"
		chunked = "< HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nrow\r\n"
		interim = "< HTTP/1.1 100 Continue\r\n\r\n"
	)
	for name, c := range map[string]struct {
		script []string // A last request follows it.
		moves  bool
	}{
		"a whole answer":           {[]string{get, whole}, true},
		"an answer in pieces":      {[]string{get, sized[:9], "< " + sized[9:], "< bo", "< dy"}, true},
		"the last chunk":           {[]string{get, chunked, "< 0\r\n\r\n"}, true},
		"an answer to HEAD":        {[]string{head, sized}, true},
		"an unchanged page":        {[]string{get, "< HTTP/1.1 304 Not Modified\r\n\r\n"}, true},
		"a pipeline that is done":  {[]string{get, sized, get, "< body", whole}, true},
		"a body like a request":    {[]string{post, interim, get, whole}, true},
		"a first request":          {nil, false},
		"no answer yet":            {[]string{get}, false},
		"half an answer":           {[]string{get, sized + "bo"}, false},
		"a stream of chunks":       {[]string{get, chunked}, false},
		"an answer with no length": {[]string{get, "< HTTP/1.1 200 OK\r\n\r\nrow"}, false},
		"an interim answer":        {[]string{get, "< HTTP/1.1 103 Early Hints\r\n\r\n"}, false},
		"one answer of two":        {[]string{get + get[2:], whole}, false},
		"an answer before a body":  {[]string{post, whole}, false},
		"another protocol by now":  {[]string{get, "< HTTP/1.1 101 Switching Protocols\r\n\r\n", whole}, false},
		"a tunnel":                 {[]string{"> CONNECT a:80 HTTP/1.1\r\n\r\n", whole}, false},
		"a server that greets":     {[]string{"< 220 ready\r\n", get, whole}, false},
		"a client of no HTTP":      {[]string{"> PING\r\n", whole}, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if moved := play(t, append(c.script, get)); moved != c.moves {
					t.Errorf("it has moved on: %t, want %t", moved, c.moves)
				}
			})
		})
	}
}
