package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
)

// Attach joins the streams to the only container of a running pod, until the container or ctx ends.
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
	return c.runStreams(ctx, address, streams)
}

// runStreams asks for the streams again if that request meets a temporary failure.
// Streams that have begun are never repeated, since part of their input is gone.
func (c *Client) runStreams(ctx context.Context, address *url.URL, streams remotecommand.StreamOptions) (err error) {
	run := func(config *rest.Config) (struct{}, error) {
		executor, err := newExecutor(config, address)
		if err != nil {
			return struct{}{}, err
		}
		return struct{}{}, executor.StreamWithContext(withoutLogging(ctx), streams)
	}
	_ = Retry(ctx, func() error {
		_, err = upgrade(ctx, c, run, func(struct{}) {})
		refusal, _ := errors.AsType[upgradeError](err)
		return refusal.cause
	})
	return err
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

// Exec runs a program in a container. If it fails, the error ends with what it printed on standard error.
func (c *Client) Exec(ctx context.Context, pod corev1.Pod, container string, input []byte, command ...string) error {
	request := Pods.object(c, http.MethodPost, pod.Namespace, pod.Name).SubResource("exec").
		Param("container", container).Param("stdin", strconv.FormatBool(input != nil)).Param("stderr", "true")
	for _, word := range command {
		request.Param("command", word)
	}
	var complaint bytes.Buffer
	streams := remotecommand.StreamOptions{Stderr: &complaint}
	if input != nil {
		streams.Stdin = bytes.NewReader(input)
	}
	err := c.runStreams(ctx, request.URL(), streams)
	// When ctx has ended, client-go may still be writing.
	if err != nil && ctx.Err() == nil && complaint.Len() > 0 {
		return fmt.Errorf("%w: %s", err, strings.Join(strings.Fields(complaint.String()), " "))
	}
	return err
}
