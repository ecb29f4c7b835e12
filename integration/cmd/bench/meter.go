//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/devload/devload/integration/lab"
)

// meter is a second socket for an engine, which counts the bytes that the engine answers with.
type meter struct {
	listener net.Listener
	served   atomic.Int64
	relays   sync.WaitGroup
}

func socketOf(host string) string { return strings.TrimPrefix(host, "unix://") }

func startMeter(ctx context.Context, socket, engineSocket string) (*meter, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	// Open to those whom the engine's own socket admits.
	if err := errors.Join(os.Chown(socket, -1, lab.EngineGroup), os.Chmod(socket, 0o660)); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	m := &meter{listener: listener}
	m.relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			m.relays.Go(func() { m.relay(ctx, client, engineSocket) })
		}
	})
	return m, nil
}

func (m *meter) host() string { return "unix://" + m.listener.Addr().String() }

// relay reports no failure: the client sees its connection end.
func (m *meter) relay(ctx context.Context, client net.Conn, engineSocket string) {
	defer client.Close()
	engine, err := new(net.Dialer).DialContext(ctx, "unix", engineSocket)
	if err != nil {
		return
	}
	m.relays.Go(func() {
		defer engine.Close()
		_, _ = io.Copy(engine, client)
	})
	_, _ = io.Copy(client, io.TeeReader(engine, m))
}

// Write counts bytes before the client gets them.
func (m *meter) Write(p []byte) (int, error) {
	m.served.Add(int64(len(p)))
	return len(p), nil
}

func (m *meter) close() error {
	defer m.relays.Wait()
	return m.listener.Close()
}
