// Package relay gives a Unix socket a second address, at which a test can count or cut the connections.
package relay

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
)

// Relay passes each connection of a listener on to a socket. A client sees any failure as the end of its connection.
type Relay struct {
	Received atomic.Int64 // The bytes that the socket has answered with.

	cut     context.CancelFunc
	running sync.WaitGroup
}

// Start relays until [Relay.Stop] is called or ctx ends. The socket is a path, or a unix:// address.
func Start(ctx context.Context, listener net.Listener, socket string) *Relay {
	ctx, cut := context.WithCancel(ctx)
	r := &Relay{cut: cut}
	r.running.Go(func() {
		<-ctx.Done()
		_ = listener.Close()
	})
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(ctx, client, strings.TrimPrefix(socket, "unix://")) })
		}
	})
	return r
}

// Stop closes the listener, and cuts the connections that are open. It may be called again.
func (r *Relay) Stop() {
	r.cut()
	r.running.Wait()
}

func (r *Relay) serve(ctx context.Context, client net.Conn, socket string) {
	defer client.Close()
	server, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })()
	r.running.Go(func() {
		_, _ = io.Copy(server, client)
		_ = server.CloseWrite() // An exec's output goes on after its input has ended.
	})
	_, _ = io.Copy(client, io.TeeReader(server, counter{&r.Received}))
}

// counter counts bytes before the client gets them.
type counter struct{ total *atomic.Int64 }

func (c counter) Write(p []byte) (int, error) {
	c.total.Add(int64(len(p)))
	return len(p), nil
}
