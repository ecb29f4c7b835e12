// Package relay listens on loopback, and copies each connection to a stream that the caller opens.
// It is the one port forwarder, under both `dev --forward` and a push to a registry inside the cluster.
package relay

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/devload/devload/internal/base/netfault"
	"github.com/devload/devload/internal/base/sleep"
)

// Handler serves one client, which is disconnected when it returns.
// Its context ends when the client's connection breaks or the port is closed.
type Handler func(context.Context, *Connection)

// Port is an open port on loopback.
type Port struct {
	Address netip.AddrPort

	listeners []net.Listener
	stop      context.CancelFunc
	accepting sync.WaitGroup
}

// Listen opens a port, or any free port if the number is zero. The caller must close it.
func Listen(ctx context.Context, number uint16, handle Handler) (*Port, error) {
	listeners, err := listen(ctx, number)
	if number == 0 && netfault.IsAddressInUse(err) {
		listeners, err = listen(ctx, 0) // The system chose a port that is free only for IPv4.
	}
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	p := &Port{Address: netip.MustParseAddrPort(listeners[0].Addr().String()), listeners: listeners, stop: stop}
	for _, listener := range listeners {
		p.accepting.Go(func() { accept(ctx, listener, handle) })
	}
	return p, nil
}

// listen takes both loopback addresses, since localhost may mean either.
func listen(ctx context.Context, port uint16) ([]net.Listener, error) {
	var config net.ListenConfig
	overIPv4, err := config.Listen(ctx, "tcp4", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return nil, err
	}
	port = netip.MustParseAddrPort(overIPv4.Addr().String()).Port()
	overIPv6, err := config.Listen(ctx, "tcp6", fmt.Sprint("[::1]:", port))
	switch {
	case netfault.IsAddressInUse(err):
		return nil, errors.Join(err, overIPv4.Close())
	case err != nil:
		return []net.Listener{overIPv4}, nil //nolint:nilerr // The machine has no IPv6.
	}
	return []net.Listener{overIPv4, overIPv6}, nil
}

// Close frees the port, and disconnects its clients.
// It does not wait for their streams to close, since that never ends if the network has frozen.
func (p *Port) Close() {
	p.stop()
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
	p.accepting.Wait()
}

func accept(ctx context.Context, listener net.Listener, handle Handler) {
	for {
		client, err := listener.Accept()
		if err == nil {
			go serve(ctx, client, handle)
			continue
		}
		// The process may be out of files for a moment.
		if sleep.For(ctx, 100*time.Millisecond) != nil {
			return
		}
	}
}

func serve(ctx context.Context, client net.Conn, handle Handler) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	c := &Connection{client: client, pending: make(chan []byte)}
	go c.readClient(ctx, cancel) // It ends when the client is closed.
	handle(ctx, c)
}
