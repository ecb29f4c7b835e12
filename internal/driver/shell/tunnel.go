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

// relay joins a Unix socket to its standard streams.
// It is written in Perl because Debian and Ubuntu cannot be installed without perl, whereas nodes have no socat.
// It loads no module, which would triple its start.
//
// In both directions the data goes in frames: a length of four bytes, and then that much data.
// An empty frame ends the relay and leaves the shell usable; closing the input would end the shell too.
// An empty frame from the relay means that the socket failed, and the next frame says why.
const relay = relayFunctions + relayConnect + relayLoop

const (
	// take reads a given number of bytes from the input, and frame reads one frame.
	// give writes all of its data to a handle.
	// fail reports a message, and then discards frames until an empty one arrives, so that none is left for the shell.
	relayFunctions = `sub take { my $data = ""; ` +
		`sysread(STDIN, $data, $_[0] - length $data, length $data) or exit while length $data < $_[0]; $data } ` +
		`sub frame { take(unpack("N", take(4)) || exit) } ` +
		`sub give { my $at = 0; ` +
		`$at += syswrite($_[0], $_[1], length $_[1], $at) || return 0 while $at < length $_[1]; 1 } ` +
		`sub fail { give(STDOUT, pack("N N/a*", 0, $_[0])); frame() while 1 } `

	// The two 1s are Linux's AF_UNIX and SOCK_STREAM, whose names would need a module.
	relayConnect = `$SIG{PIPE} = "IGNORE"; ` +
		`socket(S, 1, 1, 0) and connect(S, pack("S Z108", 1, $ARGV[0])) or fail("connect to $ARGV[0]: \L$!"); `

	// The loop waits on both the input and the socket, and copies from whichever is ready.
	relayLoop = `vec($both, 0, 1) = vec($both, fileno S, 1) = 1; $closed = "the socket $ARGV[0] was closed"; ` +
		`while (select($ready = $both, undef, undef, undef) > 0) { ` +
		`if (vec($ready, fileno S, 1)) { ` +
		`sysread(S, $answer, 65536) or fail($closed); give(STDOUT, pack("N/a*", $answer)) or exit } ` +
		`give(S, frame()) or fail($closed) if vec($ready, 0, 1) }`
)

const (
	frameHeader  = 4
	largestFrame = 64 << 10
)

// OwnRelay is where a k3d node, which has no perl, keeps a copy of devload as its relay. The name holds the version of
// the frames, so a copy from any release will do.
const OwnRelay = "/var/lib/rancher/k3s/devload-relay-v1"

// ownRelayStatus is its status for success. It is not zero, which a file that a crash has left empty would give too.
const ownRelayStatus = 7

// Dial connects to a Unix socket on the node. program is the command that starts perl there, or OwnRelay.
// The shell's next script, or next Dial, closes the connection.
func (s *Shell) Dial(ctx context.Context, program []string, socket string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	script := Command(append(slices.Clone(program), "-e", relay, "--", socket)...)
	if slices.Contains(program, OwnRelay) {
		script = Command(append(slices.Clone(program), socket)...) +
			Script(fmt.Sprintf("; [ $? = %d ]", ownRelayStatus))
	}
	if err := script.check(); err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	t := &tunnel{Conn: near, far: far, session: s.session, ended: make(chan struct{})}
	go t.run(script)
	s.tunnel = t
	return t, nil
}

// tunnel is a connection to a socket on the node. While it is open, its session can run no script.
type tunnel struct {
	net.Conn
	far     net.Conn // The other end of the pipe, which run joins to the relay.
	session *session
	ended   chan struct{}
	why     atomic.Pointer[error] // Set before the far end closes.
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	return n, t.withCause(err)
}

func (t *tunnel) Write(p []byte) (int, error) {
	n, err := t.Conn.Write(p)
	return n, t.withCause(err)
}

// withCause replaces the error of a closed pipe with the reason why the tunnel ended.
func (t *tunnel) withCause(err error) error {
	if why := t.why.Load(); err != nil && why != nil {
		return *why
	}
	return err
}

// end closes the tunnel, and returns once the session is free for a script or has ended too.
func (t *tunnel) end(ctx context.Context) {
	stopWatching := context.AfterFunc(ctx, t.session.abort)
	defer stopWatching()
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
		t.session.close() // Some frames may still be unread, and the next script would read them as its input.
		if _, relayFailed := errors.AsType[*ExitError](err); !relayFailed {
			err = t.session.lostError()
		}
	}
	t.hangUp(cmp.Or(err, errConnectionLost))
	<-sent
}

func (t *tunnel) hangUp(why error) {
	t.why.CompareAndSwap(nil, &why)
	_ = t.far.Close()
}

// sendFrames starts the relay and feeds it. It drops a failed write's error, since receiveFrames learns the cause.
func (t *tunnel) sendFrames(script Script) {
	link := t.session.process
	if _, err := fmt.Fprintf(link, "%s %s\n", t.session.mark, script); err != nil {
		return
	}
	frame := make([]byte, frameHeader+largestFrame)
	for {
		size, readErr := t.far.Read(frame[frameHeader:])
		if size == 0 && readErr == nil {
			continue // An empty frame would end the relay.
		}
		// Once the pipe is closed, the size is zero, and this frame ends the relay.
		binary.BigEndian.PutUint32(frame, uint32(size))
		_, writeErr := link.Write(frame[:frameHeader+size])
		if readErr != nil || writeErr != nil {
			return
		}
	}
}

// receiveFrames stops at the shell's own answer, which unlike a frame does not start with a zero.
func (t *tunnel) receiveFrames() error {
	output := t.session.output
	buffer := make([]byte, largestFrame)
	socketFailed := false
	for {
		next, err := output.Peek(1)
		if err != nil {
			return err
		}
		if next[0] != 0 {
			return nil
		}
		data, err := readFrame(output, buffer)
		switch {
		case err != nil:
			return err
		case socketFailed:
			t.hangUp(errors.New(string(data)))
		case len(data) == 0:
			socketFailed = true
		default:
			_, _ = t.far.Write(data) // After Close, the rest has no reader.
		}
	}
}

// readFrame returns a frame's data, which is a part of buffer.
func readFrame(from io.Reader, buffer []byte) ([]byte, error) {
	if _, err := io.ReadFull(from, buffer[:frameHeader]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(buffer))
	if size > len(buffer) {
		return nil, errConnectionLost
	}
	_, err := io.ReadFull(from, buffer[:size])
	return buffer[:size], err
}
