package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// ErrNotListening means that the node could not connect to the port, so no program has seen what was sent.
var ErrNotListening = errors.New("nothing listens there")

// unconnected matches the runtimes' messages for a port that is closed, and for a pod whose network is gone.
var unconnected = regexp.MustCompile(`(?i)connection refused|failed to find sandbox|namespace .* is closed|not running`)

// PodStream is one TCP connection to a port of a pod.
//
// Each stream has a tunnel of its own, since streams that share a tunnel hold each other up,
// and all of them end when one is refused.
type PodStream struct {
	data    httpstream.Stream
	tunnel  httpstream.Connection
	failure chan string // It receives the node's error message, if any, when the connection is over.
}

// DialPod tries once to connect through the API server. The node reports a closed port only later, through Failure.
func (c *Client) DialPod(ctx context.Context, pod corev1.Pod, port int32) (*PodStream, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, timeoutError{answerTimeout})
	defer cancel()
	address := Pods.object(c, http.MethodPost, pod.Namespace, pod.Name).SubResource("portforward").URL()
	connect := func(config *rest.Config) (*PodStream, error) {
		tunnel, err := openTunnel(config, address)
		if err != nil {
			return nil, err
		}
		stream, err := openPodStream(tunnel, port)
		if err != nil {
			_ = tunnel.Close()
		}
		return stream, err
	}
	return upgrade(ctx, c, connect, (*PodStream).Close)
}

func openTunnel(config *rest.Config, address *url.URL) (httpstream.Connection, error) {
	overWebSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	overSPDY := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address)
	dialer := portforward.NewFallbackDialerForStreaming(overWebSocket, overSPDY, needsSPDY)
	tunnel, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	return tunnel, err
}

func openPodStream(tunnel httpstream.Connection, port int32) (*PodStream, error) {
	headers := http.Header{}
	headers.Set(corev1.PortHeader, fmt.Sprint(port))
	headers.Set(corev1.PortForwardRequestIDHeader, "0")
	headers.Set(corev1.StreamType, corev1.StreamTypeError)
	complaints, err := tunnel.CreateStream(headers)
	if err != nil {
		return nil, err
	}
	_ = complaints.Close() // This closes only devload's direction.
	stream := &PodStream{tunnel: tunnel, failure: make(chan string, 1)}
	go func() {
		text, _ := io.ReadAll(io.LimitReader(complaints, 4<<10)) // It ends with the tunnel at the latest.
		stream.failure <- string(text)
	}()
	headers.Set(corev1.StreamType, corev1.StreamTypeData)
	stream.data, err = tunnel.CreateStream(headers)
	return stream, err
}

func (s *PodStream) Read(data []byte) (int, error) { return s.data.Read(data) }

func (s *PodStream) Write(data []byte) (int, error) { return s.data.Write(data) }

// CloseWrite signals to the pod that no more will be sent.
func (s *PodStream) CloseWrite() { _ = s.data.Close() }

// Close ends the connection, and with it every Read and Write.
func (s *PodStream) Close() {
	_ = s.data.Reset()
	_ = s.tunnel.Close()
}

// Failure returns the error that the node has reported, or nil. Call it once, after Read has ended.
func (s *PodStream) Failure(ctx context.Context) error {
	select {
	case text := <-s.failure:
		if unconnected.MatchString(text) {
			return ErrNotListening
		}
		if text != "" {
			return errors.New(text)
		}
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	return nil
}
