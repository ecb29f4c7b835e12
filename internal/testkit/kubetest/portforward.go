package kubetest

import (
	"fmt"
	"io"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// Program serves one connection to a port of a pod.
type Program func(connection io.ReadWriter)

// Listen makes a program answer on a port of the pod that has this name. Other ports refuse connections.
func (c *Cluster) Listen(pod string, port int, program Program) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.programs[pod+":"+strconv.Itoa(port)] = program
}

// forwardPort speaks SPDY, as API servers did before they took WebSockets. A tunnel carries one connection.
func (c *Cluster) forwardPort(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return // Handshake has answered.
	}
	opened := make(chan httpstream.Stream, 2)
	accept := func(s httpstream.Stream, accepted <-chan struct{}) error {
		go func() {
			<-accepted
			opened <- s
		}()
		return nil
	}
	tunnel := spdy.NewResponseUpgrader().UpgradeResponse(w, r, accept)
	if tunnel == nil {
		return
	}
	defer tunnel.Close()
	streams := map[string]httpstream.Stream{}
	for len(streams) < 2 {
		select {
		case stream := <-opened:
			streams[stream.Headers().Get(corev1.StreamType)] = stream
		case <-tunnel.CloseChan():
			return
		}
	}
	data, complaints := streams[corev1.StreamTypeData], streams[corev1.StreamTypeError]
	c.mu.Lock()
	program := c.programs[r.PathValue("name")+":"+data.Headers().Get(corev1.PortHeader)]
	c.mu.Unlock()
	if program == nil {
		fmt.Fprint(complaints, "connect: connection refused")
	} else {
		program(data)
	}
	_, _ = complaints.Close(), data.Close()
	_, _ = io.Copy(io.Discard, data) // Unread data would hold up the tunnel's end.
	<-tunnel.CloseChan()
}
