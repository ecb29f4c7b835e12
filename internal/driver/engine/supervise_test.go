package engine

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/docker/cli/cli/config/configfile"
	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
)

// pipes is a listener within the process, since a test's clock stands still while a real socket is read.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if connection, open := <-p; open {
		return connection, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error {
	close(p)
	return nil
}

func (pipes) Addr() net.Addr { return &net.UnixAddr{} }

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	p <- far
	return near, nil
}

func engineServedBy(t *testing.T, handler http.HandlerFunc) *Engine {
	t.Helper()
	const host = "unix:///in-process"
	listener := make(pipes)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	api, err := client.New(
		client.WithHost(host), client.WithDialContext(listener.dial), client.WithAPIVersion(client.MaxAPIVersion))
	if err != nil {
		t.Fatal(err)
	}
	return &Engine{api: api, host: host, settings: new(configfile.ConfigFile), stop: func() {}}
}

func errorOf[Result any](_ Result, err error) error { return err }

func TestFrozenEngineEndsEveryRequest(t *testing.T) {
	id, folder := digest.FromString("a"), t.TempDir()
	for name, request := range map[string]func(context.Context, *Engine) error{
		"Build": func(ctx context.Context, e *Engine) error {
			return errorOf(e.Build(ctx, Build{Context: folder, Dockerfile: folder + "/Dockerfile", Log: io.Discard}))
		},
		"Containers": func(ctx context.Context, e *Engine) error { return errorOf(e.Containers(ctx, "label")) },
		"Exec":       func(ctx context.Context, e *Engine) error { return errorOf(e.Exec(ctx, "node", "sh")) },
		"Image":      func(ctx context.Context, e *Engine) error { return errorOf(e.Image(ctx, "app")) },
		"IsPodman": func(ctx context.Context, e *Engine) error {
			e.IsPodman(ctx) // It returns no error, so the next request shows the failure.
			return errorOf(e.Platform(ctx))
		},
		"Load":     func(ctx context.Context, e *Engine) error { return e.Load(ctx, strings.NewReader("archive")) },
		"Platform": func(ctx context.Context, e *Engine) error { return errorOf(e.Platform(ctx)) },
		"PushAs":   func(ctx context.Context, e *Engine) error { return e.PushAs(ctx, id, "localhost:1/app:dev") },
		"Save":     func(ctx context.Context, e *Engine) error { return e.Save(ctx, id, io.Discard) },
		"Tag":      func(ctx context.Context, e *Engine) error { return e.Tag(ctx, "app", "app:dev") },
		"Tags":     func(ctx context.Context, e *Engine) error { return errorOf(e.Tags(ctx)) },
		"Untag":    func(ctx context.Context, e *Engine) error { return e.Untag(ctx, "app") },
	} {
		for _, moment := range []string{"before its answer", "within its answer"} {
			t.Run(name+" "+moment, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var frozen atomic.Bool
					docker := engineServedBy(t, func(w http.ResponseWriter, r *http.Request) {
						if r.URL.Path != "/session" && !frozen.Swap(true) && moment == "within its answer" {
							fmt.Fprint(w, " ")
							_ = http.NewResponseController(w).Flush()
						}
						<-t.Context().Done()
					})
					ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
					defer cancel()
					err := request(ctx, docker)
					if name == "Tag" && moment == "within its answer" && err == nil {
						return // Its status is all of its answer.
					}
					isUnreachable := problem.CodeOf(err) == problem.EngineUnreachable
					if ctx.Err() != nil || !isUnreachable || !strings.Contains(err.Error(), "it does not answer") {
						t.Errorf("got %v; the hour has passed: %t", err, ctx.Err() != nil)
					}
				})
			})
		}
	}
}

func TestSilentEngineThatAnswersPingsMayTakeItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		docker := engineServedBy(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/_ping" {
				time.Sleep(time.Hour)
				fmt.Fprint(w, "archive")
			}
		})
		var saved strings.Builder
		if err := docker.Save(t.Context(), digest.FromString("a"), &saved); err != nil || saved.String() != "archive" {
			t.Errorf("got %q, %v", &saved, err)
		}
	})
}

func TestEngineThatFreezesBeforeACommandIsAttached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		docker := engineServedBy(t, func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, "/exec") {
				<-t.Context().Done()
			}
			fmt.Fprint(w, `{"Id": "a"}`)
		})
		if _, err := docker.Exec(t.Context(), "node", "sh"); problem.CodeOf(err) != problem.EngineUnreachable {
			t.Errorf("got %v", err)
		}
	})
}
