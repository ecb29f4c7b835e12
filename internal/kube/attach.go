package kube

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"
)

// needsSPDY tells that the server, or a proxy before it, does not take WebSockets.
func needsSPDY(err error) bool {
	return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
}

// silenced keeps client-go from logging each stream that a deliberate close cuts short.
func silenced(ctx context.Context) context.Context { return klog.NewContext(ctx, logr.Discard()) }

// Attach joins the streams to the only container of a running pod, until that or ctx ends.
// Nothing is written to stdout or stderr after it returns.
func (c *Client) Attach(ctx context.Context, namespace, pod string, stdin io.Reader, stdout, stderr io.Writer) error {
	address := c.address(Pods.path(namespace, pod, "attach"), url.Values{"stdin": {"true"}, "stdout": {"true"}, "stderr": {"true"}})
	webSocket, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, address.String())
	if err != nil {
		return err
	}
	spdy, err := remotecommand.NewSPDYExecutor(c.config, http.MethodPost, address)
	if err != nil {
		return err
	}
	either, err := remotecommand.NewFallbackExecutor(webSocket, spdy, needsSPDY)
	if err != nil {
		return err
	}
	// When ctx ends, client-go returns without waiting for its copying.
	var copying sync.WaitGroup
	defer copying.Wait()
	through := func(to io.Writer) *io.PipeWriter {
		reader, writer := io.Pipe()
		copying.Go(func() {
			_, err := io.Copy(to, reader)
			_ = reader.CloseWithError(err)
		})
		return writer
	}
	output, errorOutput := through(stdout), through(stderr)
	defer output.Close()
	defer errorOutput.Close()
	return either.StreamWithContext(silenced(ctx), remotecommand.StreamOptions{Stdin: stdin, Stdout: output, Stderr: errorOutput})
}
