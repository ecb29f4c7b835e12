package kube

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// pipeListener connects a server and a client in memory, so that a test's clock can skip their waiting.
type pipeListener struct {
	accepted chan net.Conn
	closed   <-chan struct{}
	close    func()
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case connection := <-l.accepted:
		return connection, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error {
	l.close()
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// clientInMemory uses no socket, so that it works under synctest.
func clientInMemory(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	accepted, closed := make(chan net.Conn), make(chan struct{})
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(pipeListener{accepted, closed, sync.OnceFunc(func() { close(closed) })}) }()
	t.Cleanup(func() { _ = server.Close() })
	return clientDialing(t, "http://127.0.0.1:1", func() net.Conn {
		near, far := net.Pipe()
		select {
		case accepted <- far:
		case <-closed: // A dial may outlast its request, and the test.
			_ = far.Close()
		}
		return near
	})
}

func clientDialing(t *testing.T, server string, dial func() net.Conn) *Client {
	t.Helper()
	client := clientOf(t, server)
	client.config.Dial = func(context.Context, string, string) (net.Conn, error) { return dial(), nil }
	var err error
	client.rest, err = newRESTClient(client.config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// clientOnLoopback is for the streams, which do their own dialing.
func clientOnLoopback(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return clientOf(t, server.URL)
}

func clientOf(t *testing.T, server string) *Client {
	t.Helper()
	return clientWith(t, fmt.Sprintf("server: %q", server), "")
}

// clientWith takes the fields of a kubeconfig's cluster and user.
func clientWith(t *testing.T, cluster, user string) *Client {
	t.Helper()
	client, err := Open(kubeconfigWith(t, cluster, user), "a")
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func kubeconfigWith(t *testing.T, cluster, user string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "config")
	text := "contexts: [{name: a, context: {cluster: a, user: a}}]\n" +
		"clusters: [{name: a, cluster: {" + cluster + "}}]\n" +
		"users: [{name: a, user: {" + user + "}}]\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// failingFirst gives the first requests to the fault, and the others to the healthy handler.
func failingFirst(count int32, fault, healthy http.HandlerFunc) http.HandlerFunc {
	var requests atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) <= count {
			fault(w, r)
		} else {
			healthy(w, r)
		}
	}
}

func refuse(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, http.StatusText(status), status) }
}

func throttle(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Retry-After", "1")
	refuse(http.StatusTooManyRequests)(w, r)
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func staySilent(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func serveEmptyObject(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}
