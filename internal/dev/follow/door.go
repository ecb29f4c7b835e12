package follow

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload/rollout"
)

const (
	// knockTimeout bounds one try. A reloader may hold the port open while no program serves it.
	knockTimeout = 3 * time.Second
	// timeToRefuse, with an allowance for a slow cluster, is how soon a node reports a closed port.
	timeToRefuse = 150 * time.Millisecond
)

var (
	errNoAnswer = errors.New("it takes connections, but sends no answer")
	// errUnreachable marks a failure on the way to the pod, which says nothing about its program.
	errUnreachable = errors.New("the pod cannot be reached")
)

func isUnreachable(err error) bool { return errors.Is(err, errUnreachable) }

// door is a port through which a container shows that its program runs.
type door struct {
	port int32
	get  *corev1.HTTPGetAction // It is nil if a connection is enough.
	// isProbed is true if the kubelet uses the door too, so that a healthy program is known to answer there.
	isProbed bool
}

func (d *door) String() string { return fmt.Sprint("port ", d.port) }

func specOf(container rollout.Container) corev1.Container {
	all := kube.Containers(container.Pod.Spec)
	return all[slices.IndexFunc(all, func(each corev1.Container) bool { return each.Name == container.Name })]
}

// hasProbe reports whether the kubelet asks the program before it calls the container ready.
func hasProbe(container rollout.Container) bool {
	spec := specOf(container)
	return spec.ReadinessProbe != nil || spec.StartupProbe != nil
}

// A debugger may take any connection for its client, and end the session when that leaves.
var (
	debuggerName  = regexp.MustCompile(`debug|inspect|jdwp|dlv|delve|dap`)
	debuggerPorts = []int32{2345, 5005, 5678, 9229, 40000, 56268}
)

// doorOf returns the container's first HTTP or TCP probe, or else its first declared port, or else nil.
func doorOf(container rollout.Container) *door {
	spec := specOf(container)
	for _, probe := range []*corev1.Probe{spec.ReadinessProbe, spec.StartupProbe, spec.LivenessProbe} {
		switch {
		case probe == nil:
		case probe.HTTPGet != nil && probe.HTTPGet.Host == "":
			return probedDoor(spec, probe.HTTPGet.Port, probe.HTTPGet)
		case probe.TCPSocket != nil && probe.TCPSocket.Host == "":
			return probedDoor(spec, probe.TCPSocket.Port, nil)
		case probe.GRPC != nil:
			return probedDoor(spec, intstr.FromInt32(probe.GRPC.Port), nil)
		}
	}
	for _, port := range spec.Ports {
		isDebugger := debuggerName.MatchString(port.Name) || slices.Contains(debuggerPorts, port.ContainerPort)
		if isDebugger || cmp.Or(port.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP {
			continue
		}
		found := &door{port: port.ContainerPort}
		if port.Name == "http" || port.Name == "web" || strings.HasPrefix(port.Name, "http-") {
			found.get = &corev1.HTTPGetAction{}
		}
		return found
	}
	return nil
}

func probedDoor(spec corev1.Container, port intstr.IntOrString, get *corev1.HTTPGetAction) *door {
	if port.Type == intstr.Int {
		return &door{port: port.IntVal, get: get, isProbed: true}
	}
	for _, each := range spec.Ports {
		if each.Name == port.StrVal {
			return &door{port: each.ContainerPort, get: get, isProbed: true}
		}
	}
	return nil
}

// knock returns nil if the program answers. containerd confirms a bare connection only after a second,
// so a hasty knock takes one that is not soon refused for an answer.
func (d *door) knock(ctx context.Context, api *kube.Client, pod corev1.Pod, isHasty bool) error {
	began := time.Now()
	stream, err := api.DialPod(ctx, pod, d.port)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnreachable, err)
	}
	defer stream.Close()
	timeout := knockTimeout
	if isHasty && d.get == nil {
		timeout = min(timeout, timeToRefuse+3*time.Since(began))
	}
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(waiting, stream.Close)()
	if d.get == nil {
		// The node reports a closed port at once. An open one ends the connection in good order, or keeps it.
		stream.CloseWrite()
		if count, _ := stream.Read(make([]byte, 1)); count > 0 {
			return nil
		}
		return refusalOf(waiting, stream)
	}
	status, err := d.ask(stream, pod)
	switch {
	case err != nil:
		return cmp.Or(refusalOf(waiting, stream), errNoAnswer)
	case d.isProbed && status >= http.StatusBadRequest:
		return fmt.Errorf("it answers %s with status %d", cmp.Or(d.get.Path, "/"), status)
	}
	return nil
}

// refusalOf ignores the node's other complaints, which are about a connection that the program has taken.
func refusalOf(ctx context.Context, stream *kube.PodStream) error {
	if err := stream.Failure(ctx); errors.Is(err, kube.ErrNotListening) {
		return err
	}
	return nil
}

// ask sends the request of an HTTP probe, and returns the answer's status.
func (d *door) ask(stream *kube.PodStream, pod corev1.Pod) (status int, _ error) {
	var connection io.ReadWriter = stream
	if d.get.Scheme == corev1.URISchemeHTTPS {
		// The kubelet does not verify a probe's certificate either, and the tunnel leads only to this pod.
		connection = tls.Client(streamConn{stream: stream}, &tls.Config{InsecureSkipVerify: true})
	}
	address := net.JoinHostPort(cmp.Or(pod.Status.PodIP, "localhost"), fmt.Sprint(d.port))
	url := "http://" + address + "/" + strings.TrimPrefix(d.get.Path, "/")
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	request.Close = true
	// Programs leave requests with this name out of their logs.
	request.Header.Set("User-Agent", "kube-probe/devload")
	for _, header := range d.get.HTTPHeaders {
		request.Header.Set(header.Name, header.Value)
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	if err := request.Write(connection); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(bufio.NewReader(connection), request) //nolint:bodyclose // The stream is closed.
	if err != nil {
		return 0, err
	}
	return response.StatusCode, nil
}

// streamConn lets TLS run over a pod's stream. A client that only reads and writes calls no other method.
type streamConn struct {
	net.Conn
	stream *kube.PodStream
}

func (c streamConn) Read(data []byte) (int, error) { return c.stream.Read(data) }

func (c streamConn) Write(data []byte) (int, error) { return c.stream.Write(data) }
