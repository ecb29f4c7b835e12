package kube

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
)

// Attach joins the streams to the only container of a running pod, until that or ctx ends.
// Nothing is written to stdout or stderr after it returns.
func (c *Client) Attach(ctx context.Context, namespace, pod string, stdin io.Reader, stdout, stderr io.Writer) error {
	request := Pods.object(c, http.MethodPost, namespace, pod).SubResource("attach")
	address := request.Param("stdin", "true").Param("stdout", "true").Param("stderr", "true").URL()
	// When ctx ends, client-go returns while it may still be writing. So it writes to pipes, which are closed here.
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
	output := through(stdout)
	defer output.Close()
	errorOutput := through(stderr)
	defer errorOutput.Close()
	streams := remotecommand.StreamOptions{Stdin: stdin, Stdout: output, Stderr: errorOutput}
	return c.retryUpgrade(ctx, func(config *rest.Config) error {
		executor, err := newExecutor(config, address)
		if err != nil {
			return err
		}
		return executor.StreamWithContext(withoutLogging(ctx), streams)
	})
}

func newExecutor(config *rest.Config, address *url.URL) (remotecommand.Executor, error) {
	webSocket, err := remotecommand.NewWebSocketExecutor(config, http.MethodGet, address.String())
	if err != nil {
		return nil, err
	}
	spdy, err := remotecommand.NewSPDYExecutor(config, http.MethodPost, address)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(webSocket, spdy, needsSPDY)
}
