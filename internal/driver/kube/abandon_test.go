//go:build unix

package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// wantEndOnInterrupt cancels a call once that is under way.
func wantEndOnInterrupt(t *testing.T, call func(context.Context) error) {
	t.Helper()
	ctx, interrupt := context.WithCancel(t.Context())
	time.AfterFunc(300*time.Millisecond, interrupt)
	ended := make(chan error, 1)
	go func() { ended <- call(ctx) }()
	select {
	case err := <-ended:
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	case <-time.After(5 * time.Second):
		t.Error("the call has outlasted its context")
	}
}

func TestInterruptEndsTheHandshakeOfAStream(t *testing.T) {
	t.Parallel()
	client := clientOnLoopback(t, func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	var pod corev1.Pod
	pod.Namespace, pod.Name = "shop", "web"
	wantEndOnInterrupt(t, func(ctx context.Context) error { return client.Exec(ctx, pod, "main", nil, "true") })
	wantEndOnInterrupt(t, func(ctx context.Context) error {
		return client.Attach(ctx, pod.Namespace, pod.Name, strings.NewReader(""), io.Discard, io.Discard)
	})
}

func TestInterruptEndsTheWaitForACredentialPlugin(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(serveOneNode))
	defer server.Close()
	// The plugin hangs until the test's folder is removed.
	plugin := write(t, t.TempDir()+"/login", "#!/bin/sh\nexec 2>&-\nwhile [ -e \"$0\" ]; do sleep 0.1; done")
	client := clientWith(t, fmt.Sprintf("server: %q, insecure-skip-tls-verify: true", server.URL),
		fmt.Sprintf("exec: {apiVersion: client.authentication.k8s.io/v1, command: %q, interactiveMode: Never}", plugin))
	wantEndOnInterrupt(t, func(ctx context.Context) error {
		_, err := client.ListNodes(ctx)
		return err
	})
}
