package forward

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/pkg/event"
)

const podPort = 8080

// site is a cluster with the Service web, whose port 80 leads to the port called http in its pods.
type site struct {
	*kubetest.Cluster
	t        *testing.T
	api      *kube.Client
	outgoing sync.Map // Its keys are the names of the pods that a rollout will replace.
	notes    chan string
}

func startSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	s := &site{Cluster: kubetest.Start(t), t: t, notes: make(chan string, 10)}
	s.api = s.Client(t)
	s.Add("services", &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "web"},
		Ports:    []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromString("http")}},
	}})
	return s
}

func (s *site) API() *kube.Client { return s.api }

func (s *site) Outgoing() func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool {
		_, isOutgoing := s.outgoing.Load(pod.Name)
		return isOutgoing
	}
}

// addPod takes a word as podFrom does. The pod does not listen yet.
func (s *site) addPod(name string) { s.putPod(podFrom(name)) }

func (s *site) putPod(pod corev1.Pod) {
	pod.Labels = map[string]string{"app": "web"}
	pod.Spec.Containers = []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: podPort}}}}
	s.PutPod(pod, "")
}

// serve makes a pod answer each request of HTTP/1 with a line that has the pod's name and the request's path.
func (s *site) serve(name string) {
	s.Listen(name, podPort, func(connection io.ReadWriter) {
		for requests := bufio.NewReader(connection); ; {
			request, err := http.ReadRequest(requests)
			if err != nil {
				return
			}
			line := fmt.Sprintln(name, request.URL.Path)
			fmt.Fprintf(connection, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(line), line)
		}
	})
}

func (s *site) start(name string) {
	s.serve(name)
	s.addPod(name)
}

func (s *site) open(kind, name, port string) *Port {
	s.t.Helper()
	rule, err := To(kind, name, port)
	s.check(err)
	rule.Namespace = kubetest.Namespace
	ctx := event.Listen(s.t.Context(), func(e event.Event) { s.notes <- e.Text })
	opened, err := Open(ctx, rule, s)
	s.check(err)
	s.t.Cleanup(opened.Close)
	return opened
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// wantNote checks that this is the only note so far.
func (s *site) wantNote(port *Port, ending string) {
	s.t.Helper()
	var got []string
	for len(s.notes) > 0 {
		got = append(got, <-s.notes)
	}
	want := fmt.Sprintf("A connection to port %d %s", port.Address.Port(), ending)
	if len(got) != 1 || got[0] != want {
		s.t.Errorf("got the notes %q, want only %q", got, want)
	}
}

// awaitRequests returns a function that blocks until the API server has got that many requests with the text.
func (s *site) awaitRequests(count int, text string) (wait func()) {
	seen := make(chan struct{}, 1000)
	s.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.Method+" "+r.URL.RequestURI(), text) {
			seen <- struct{}{}
		}
		server.ServeHTTP(w, r)
	})
	return func() {
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
		defer cancel()
		for range count {
			select {
			case <-seen:
			case <-ctx.Done():
				s.t.Fatalf("too few requests had %q", text)
			}
		}
	}
}

type client struct {
	net.Conn
	t       *testing.T
	answers *bufio.Reader
}

func (s *site) connect(port *Port) client {
	s.t.Helper()
	connection, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(port.Address))
	s.check(err)
	s.t.Cleanup(func() { _ = connection.Close() })
	s.check(connection.SetDeadline(time.Now().Add(30 * time.Second)))
	return client{Conn: connection, t: s.t, answers: bufio.NewReader(connection)}
}

func (c client) get(path string) { fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: web\r\n\r\n", path) }

// read returns the next line of a body. Only HTTP's own lines end with a carriage return.
func (c client) read() string {
	for {
		line, err := c.answers.ReadString('\n') // A closed connection gives an empty line.
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.t.Fatal("the connection hangs")
		}
		if !strings.HasSuffix(line, "\r\n") {
			return strings.TrimSpace(line)
		}
	}
}

func (c client) want(answer string) {
	c.t.Helper()
	if got := c.read(); got != answer {
		c.t.Fatalf("got the answer %q, want %q", got, answer)
	}
}
