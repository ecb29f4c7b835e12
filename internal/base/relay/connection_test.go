package relay

import (
	"strings"
	"testing"
)

// talkativePod answers each piece that it gets, unless it is mute.
type talkativePod struct {
	connection *Connection
	isMute     bool
	got        strings.Builder
}

func (p *talkativePod) Write(data []byte) (int, error) {
	if !p.isMute {
		p.connection.hasAnswered.Store(true)
		p.connection.serverSpokeLast.Store(true)
	}
	return p.got.Write(data)
}

func (*talkativePod) CloseWrite() {}

func TestOnlyANewRequestOfHTTPLeavesAPodThatIsOnItsWayOut(t *testing.T) {
	const first, second = "GET /a HTTP/1.1\r\n\r\n", "POST /b HTTP/1.1\r\n\r\n"
	for name, c := range map[string]struct {
		pieces            []string
		isLeaving, isMute bool
		left              string
	}{
		"a kept connection":       {pieces: []string{first, second}, isLeaving: true, left: second},
		"a pod that stays":        {pieces: []string{first, second}},
		"a request in a pipeline": {pieces: []string{first, second}, isLeaving: true, isMute: true},
		"a WebSocket":             {pieces: []string{first, "\x81\x80"}, isLeaving: true},
		"a tunnel":                {pieces: []string{"CONNECT a:80 HTTP/1.1\r\n\r\n", second}, isLeaving: true},
	} {
		conn := &Connection{pending: make(chan []byte, len(c.pieces))}
		for _, piece := range c.pieces {
			conn.pending <- []byte(piece)
		}
		close(conn.pending)
		pod := &talkativePod{connection: conn, isMute: c.isMute}
		left := ""
		if conn.send(t.Context(), pod, func() bool { return c.isLeaving }) {
			left = string(conn.replay)
		}
		if left != c.left || pod.got.String()+left != strings.Join(c.pieces, "") {
			t.Errorf("%s: the old pod got %q and the next %q, want %q for the next", name, &pod.got, left, c.left)
		}
	}
}
