package relay

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

// echo is a stream whose server sends back what it gets.
type echo struct {
	*io.PipeReader
	*io.PipeWriter
}

func (e echo) CloseWrite() { _ = e.PipeWriter.Close() }

func (e echo) Close() { _ = e.PipeReader.Close() }

func (echo) Failure(context.Context) error { return nil }

func connect(t *testing.T, handle Handler) (*Port, *net.TCPConn) {
	t.Helper()
	port, err := Listen(t.Context(), 0, handle)
	if err != nil {
		t.Fatal(err)
	}
	client, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(port.Address))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	_ = client.SetDeadline(time.Now().Add(time.Minute))
	return port, client
}

func TestAClientThatHasFinishedSendingGetsItsWholeAnswer(t *testing.T) {
	port, client := connect(t, func(ctx context.Context, c *Connection) {
		reader, writer := io.Pipe()
		_ = c.Relay(ctx, echo{reader, writer}, nil) // The client sees how it went.
	})
	defer port.Close()
	sent := make([]byte, 3*replayLimit)
	_, _ = rand.Read(sent)
	go func() {
		_, _ = client.Write(sent)
		_ = client.CloseWrite()
	}()
	if got, err := io.ReadAll(client); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes and %v, want the same %d bytes back", len(got), err, len(sent))
	}
}

func TestAFrozenNetworkDoesNotHoldUpTheEndOfAForward(t *testing.T) {
	isServed := make(chan struct{})
	port, client := connect(t, func(context.Context, *Connection) {
		close(isServed)
		<-t.Context().Done()
	})
	<-isServed
	closed := make(chan struct{})
	go func() {
		port.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(10 * time.Second):
		t.Error("it still waits for the connection to end")
	}
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the client got %v, want to be disconnected", err)
	}
}
