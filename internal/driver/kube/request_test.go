package kube

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
)

func TestOneFailedRequestFailsNothing(t *testing.T) {
	faults := map[string]http.HandlerFunc{
		"429 with Retry-After": throttle,
		"429 without":          refuse(http.StatusTooManyRequests),
		"503":                  refuse(http.StatusServiceUnavailable),
		"a broken connection":  hangUp,
		"a slow answer": func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			time.Sleep(50 * time.Second)
			serveEmptyObject(w, r)
		},
	}
	calls := map[string]func(context.Context, *Client) error{
		"list": func(ctx context.Context, c *Client) error {
			_, err := c.ListNodes(ctx)
			return err
		},
		"patch": func(ctx context.Context, c *Client) error {
			_, err := Pods.Patch(ctx, c, "shop", "web", types.StrategicMergePatchType, []byte("{}"))
			return err
		},
		"delete": func(ctx context.Context, c *Client) error { return Pods.Delete(ctx, c, "shop", "web") },
		"logs": func(ctx context.Context, c *Client) error {
			var pod corev1.Pod
			pod.Name = "web"
			stream, err := c.Logs(ctx, pod, LogOptions{})
			if err != nil {
				return err
			}
			return stream.Close()
		},
	}
	for faultName, fault := range faults {
		for callName, call := range calls {
			synctest.Test(t, func(t *testing.T) {
				client := clientInMemory(t, failingFirst(1, fault, serveEmptyObject))
				if err := call(t.Context(), client); err != nil {
					t.Errorf("%s after %s: %v", callName, faultName, err)
				}
			})
		}
	}
}

func TestAnAnswerThatIsCutShortIsAskedForAgain(t *testing.T) {
	cutShort := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, `{"items": [`)
		_ = http.NewResponseController(w).Flush()
		hangUp(w, r)
	}
	client := clientOnLoopback(t, failingFirst(1, cutShort, serveEmptyObject))
	if _, err := client.ListNodes(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestLastingFailuresNameTheirCause(t *testing.T) {
	for _, test := range []struct {
		handler  http.HandlerFunc
		requests int32
		want     string
	}{
		{throttle, 11, "is busy"},
		{refuse(http.StatusTooManyRequests), maxTries, "is busy"},
		{refuse(http.StatusInternalServerError), maxTries, "read that server's log"},
		{hangUp, 11, "the connection keeps breaking"},
		{staySilent, 1, "no answer within 1m0s; check that the cluster is not paused"},
		{refuse(http.StatusNotFound), 1, "the address of an API server"},
		{refuse(http.StatusUnauthorized), 1, "refuses the credentials"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var requests atomic.Int32
			client := clientInMemory(t, func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				test.handler(w, r)
			})
			_, err := client.ListNodes(t.Context())
			wantError(t, err, test.want)
			advisesStart := strings.Contains(fmt.Sprint(err), "start the cluster")
			if advisesStart || problem.CodeOf(err) != problem.ClusterUnreachable {
				t.Errorf("got the code %s with: %v", problem.CodeOf(err), err)
			}
			if requests.Load() != test.requests {
				t.Errorf("%q took %d requests, want %d", test.want, requests.Load(), test.requests)
			}
		})
	}
}

func TestFailuresBeforeAnyAnswerNameTheirCause(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(serveEmptyObject))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	const plugin = "exec: {apiVersion: client.authentication.k8s.io/v1, command: ./missing, interactiveMode: Never}"
	for want, client := range map[string]*Client{
		"start the cluster":              clientOf(t, "https://127.0.0.1:1"),
		"fetch the cluster's kubeconfig": clientOf(t, server.URL),
		"log in again":                   clientWith(t, fmt.Sprintf("server: %q", server.URL), plugin),
	} {
		_, err := client.ListNodes(t.Context())
		wantError(t, err, want)
		if shouldRetry(err, 1, 0) {
			t.Errorf("it does not fail at once: %v", err)
		}
	}
}

func TestAServerThatNeverShakesHandsGetsAMinuteAndANotice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientDialing(t, "https://127.0.0.1:1", func() net.Conn {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, far) }()
			return near
		})
		start := time.Now()
		noticed := make(chan time.Duration, maxTries)
		ctx := event.Listen(t.Context(), func(event.Event) { noticed <- time.Since(start) })
		_, err := client.ListNodes(ctx)
		wantError(t, err, "handshake timeout", "not paused")
		if waited := time.Since(start); waited < 50*time.Second || waited > answerTimeout {
			t.Errorf("it waited for %s", waited)
		}
		if first := <-noticed; first != noticeAfter {
			t.Errorf("the first notice came after %s", first)
		}
	})
}

func TestRequestsAreNotThrottledByTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := clientInMemory(t, serveEmptyObject)
		start := time.Now()
		for range 50 {
			if _, err := client.ListNodes(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		// The test's clock moves only while everything sleeps.
		if slept := time.Since(start); slept != 0 {
			t.Errorf("the client slept for %s", slept)
		}
	})
}

func TestABadProxyURLIsNotQuoted(t *testing.T) {
	const cluster = `server: "https://127.0.0.1:1", proxy-url: "ftp://me:s3cret@127.0.0.1:1"`
	_, err := Open(kubeconfigWith(t, cluster, ""), "a")
	wantError(t, err, "proxy-url")
	if strings.Contains(fmt.Sprint(err), "s3cret") {
		t.Errorf("the password is in: %v", err)
	}
}
