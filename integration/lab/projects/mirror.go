//go:build linux

package projects

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Mirror serves a project's dependencies as static files, in the layout of their registry.
type Mirror struct {
	stop func() error

	mu       sync.Mutex
	requests []string
}

func startMirror(ctx context.Context, address, folder string) (*Mirror, error) {
	listener, err := listenWhenFree(ctx, address)
	if err != nil {
		return nil, err
	}
	m, files := new(Mirror), http.FileServer(http.Dir(folder))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		m.requests = append(m.requests, r.URL.Path)
		m.mu.Unlock()
		// pip keeps only what these headers allow. The listing of a folder is its index of a package.
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
		if strings.HasSuffix(r.URL.Path, "/") {
			w.Header().Set("Cache-Control", "max-age=600")
		}
		files.ServeHTTP(w, r)
	})}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = server.Serve(listener) // An early end shows as a failed build.
	}()
	m.stop = func() error {
		defer func() { <-ended }()
		return server.Close()
	}
	return m, nil
}

func listenWhenFree(ctx context.Context, address string) (net.Listener, error) {
	for {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if !errors.Is(err, syscall.EADDRINUSE) {
			return listener, err
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(err, context.Cause(ctx))
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// TakeRequests returns the paths that were asked for since the last call.
func (m *Mirror) TakeRequests() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	taken := m.requests
	m.requests = nil
	return taken
}
