package shell

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
)

// relay joins a Unix socket to its standard streams. It is perl because Debian and Ubuntu cannot
// be installed without it, whereas nodes have no socat. It loads no module, which would triple its start.
//
// Both ways, a frame is a length of four bytes and that much data. An empty frame to the relay ends it and
// leaves the shell usable, which the end of its input would not. An empty frame from it precedes why the socket failed.
const relay = `sub take { my $data = ""; sysread(STDIN, $data, $_[0] - length $data, length $data) or exit while length $data < $_[0]; $data } ` +
	`sub frame { take(unpack("N", take(4)) || exit) } ` +
	`sub give { my $at = 0; $at += syswrite($_[0], $_[1], length $_[1], $at) || return 0 while $at < length $_[1]; 1 } ` +
	`sub fail { give(STDOUT, pack("N N/a*", 0, $_[0])); frame() while 1 } ` +
	`$SIG{PIPE} = "IGNORE"; socket(S, 1, 1, 0) and connect(S, pack("S Z108", 1, $ARGV[0])) or fail("connect to $ARGV[0]: \L$!"); ` +
	`vec($both, 0, 1) = vec($both, fileno S, 1) = 1; $closed = "the socket $ARGV[0] was closed"; ` +
	`while (select($ready = $both, undef, undef, undef) > 0) { ` +
	`if (vec($ready, fileno S, 1)) { sysread(S, $answer, 65536) or fail($closed); give(STDOUT, pack("N/a*", $answer)) or exit } ` +
	`give(S, frame()) or fail($closed) if vec($ready, 0, 1) }`

const (
	frameHeader  = 4
	largestFrame = 64 << 10
)

// Dial connects to a Unix socket on the node. perl is the words that start perl there.
// The shell's next script, or next Dial, closes the connection.
func (s *Shell) Dial(ctx context.Context, perl []string, socket string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	script := Command(append(slices.Clone(perl), "-e", relay, "--", socket)...)
	if err := script.check(); err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	t := &tunnel{Conn: near, far: far, session: s.session, ended: make(chan struct{})}
	go t.run(script)
	s.tunnel = t
	return t, nil
}

// tunnel is a connection that occupies a session.
type tunnel struct {
	net.Conn
	far     net.Conn
	session *session
	ended   chan struct{}
	why     atomic.Pointer[error] // Set before the far end closes.
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	return n, t.explain(err)
}

func (t *tunnel) Write(p []byte) (int, error) {
	n, err := t.Conn.Write(p)
	return n, t.explain(err)
}

func (t *tunnel) explain(err error) error {
	if why := t.why.Load(); err != nil && why != nil {
		return *why
	}
	return err
}

// end returns once the session is free for a script, or over.
func (t *tunnel) end(ctx context.Context) {
	defer context.AfterFunc(ctx, t.session.abort)()
	_ = t.Close()
	<-t.ended
}

func (t *tunnel) run(script Script) {
	defer close(t.ended)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		t.sendFrames(script)
	}()
	err := t.receiveFrames()
	if err == nil {
		_, err = t.session.receive()
	}
	if err != nil {
		t.session.close() // How much of the input is still under way is unknown.
		if _, refused := errors.AsType[*ExitError](err); !refused {
			err = t.session.lost()
		}
	}
	t.hangUp(cmp.Or(err, errConnectionLost))
	<-sent
}

func (t *tunnel) hangUp(why error) {
	t.why.CompareAndSwap(nil, &why)
	_ = t.far.Close()
}

// sendFrames leaves it to the other direction to tell why a write failed.
func (t *tunnel) sendFrames(script Script) {
	link := t.session.process
	_, err := fmt.Fprintf(link, "%s %s\n", t.session.mark, script)
	for frame := make([]byte, frameHeader+largestFrame); err == nil; {
		n, closed := t.far.Read(frame[frameHeader:])
		if n > 0 || closed != nil {
			binary.BigEndian.PutUint32(frame, uint32(n))
			_, err = link.Write(frame[:frameHeader+n])
		}
		err = cmp.Or(err, closed)
	}
}

// receiveFrames stops at the shell's own answer, which unlike a frame does not start with a zero.
func (t *tunnel) receiveFrames() error {
	output := t.session.output
	for data, failed := make([]byte, largestFrame), false; ; {
		if next, err := output.Peek(1); err != nil || next[0] != 0 {
			return err
		}
		if _, err := io.ReadFull(output, data[:frameHeader]); err != nil {
			return err
		}
		size := int(binary.BigEndian.Uint32(data))
		if size > len(data) {
			return errConnectionLost
		}
		if _, err := io.ReadFull(output, data[:size]); err != nil {
			return err
		}
		switch {
		case failed:
			t.hangUp(errors.New(string(data[:size])))
		case size == 0:
			failed = true
		default:
			_, _ = t.far.Write(data[:size]) // After Close, the rest has no reader.
		}
	}
}
