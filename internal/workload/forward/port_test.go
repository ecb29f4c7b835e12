package forward

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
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

// addPod takes a word as podsFrom does. The pod does not listen yet.
func (s *site) addPod(name string) {
	pod := podsFrom(name)[0]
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
			fmt.Fprintln(connection, name, request.URL.Path)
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
	s.check(connection.SetDeadline(time.Now().Add(time.Minute)))
	return client{Conn: connection, t: s.t, answers: bufio.NewReader(connection)}
}

func (c client) get(path string) { fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: web\r\n\r\n", path) }

func (c client) read() string {
	line, _ := c.answers.ReadString('\n') // A closed connection gives an empty line.
	return strings.TrimSpace(line)
}

func (c client) want(answer string) {
	c.t.Helper()
	if got := c.read(); got != answer {
		c.t.Fatalf("got the answer %q, want %q", got, answer)
	}
}

func TestAConnectionWaitsForThePodThatReplacesAnOutgoingOne(t *testing.T) {
	s := startSite(t)
	s.start("v1-ready")
	s.outgoing.Store("v1-ready", true)
	awaitWatch := s.awaitRequests(1, "watch=true")
	c := s.connect(s.open("svc", "web", "80"))
	c.get("/")
	awaitWatch()
	s.start("v2-running")
	c.want("v2-running /")
}

func TestARequestIsSentAgainUntilTheProgramListens(t *testing.T) {
	s := startSite(t)
	s.addPod("v1-running")
	awaitSecondTry := s.awaitRequests(2, "POST ")
	c := s.connect(s.open("pod", "v1-running", "http"))
	c.get("/first")
	awaitSecondTry()
	s.serve("v1-running")
	c.want("v1-running /first")
	c.get("/second")
	c.want("v1-running /second")
}

func TestAKeptConnectionFollowsARollout(t *testing.T) {
	s := startSite(t)
	s.start("v1-ready")
	c := s.connect(s.open("svc", "web", "80"))
	c.get("/before")
	c.want("v1-ready /before")

	s.start("v2-ready")
	c.get("/beside")
	c.want("v1-ready /beside")

	s.outgoing.Store("v1-ready", true)
	c.get("/after")
	c.want("v2-ready /after")
}

func TestAKeptConnectionLeavesADeletedPod(t *testing.T) {
	s := startSite(t)
	s.start("v1-ready")
	c := s.connect(s.open("svc", "web", "80"))
	c.get("/")
	c.want("v1-ready /")
	s.start("v2-ready")
	s.RemovePod("v1-ready")
	// The old pod answers until the watch has shown its deletion.
	for c.get("/"); c.read() == "v1-ready /"; c.get("/") {
		time.Sleep(10 * time.Millisecond)
	}
	c.get("/")
	c.want("v2-ready /")
}

func TestAnAnswerUnderWayDrainsFromAPodThatIsLeaving(t *testing.T) {
	s := startSite(t)
	s.addPod("v1-ready")
	finish := make(chan struct{})
	s.Listen("v1-ready", podPort, func(connection io.ReadWriter) {
		fmt.Fprintln(connection, "the start")
		select {
		case <-finish:
			fmt.Fprintln(connection, "the end")
		case <-t.Context().Done():
		}
	})
	c := s.connect(s.open("svc", "web", "80"))
	c.get("/")
	c.want("the start")

	awaitCheck := s.awaitRequests(1, "GET /api/v1/namespaces/default/pods/v1-ready")
	s.start("v2-ready")
	s.outgoing.Store("v1-ready", true)
	s.RemovePod("v1-ready")
	awaitCheck()
	time.Sleep(100 * time.Millisecond) // This leaves time for a wrong close.
	close(finish)
	c.want("the end")
	c.want("")
}

func TestAFailureIsNotedOnce(t *testing.T) {
	s := startSite(t)
	port := s.open("svc", "web", "81")
	for range 2 {
		s.connect(port).want("")
	}
	want := fmt.Sprintf("A connection to port %d failed: service/web has no TCP port 81; forward to one of these: 80",
		port.Address.Port())
	if len(s.notes) != 1 {
		t.Fatalf("got %d notes, want 1", len(s.notes))
	}
	if got := <-s.notes; got != want {
		t.Errorf("got the note %q, want %q", got, want)
	}
}

func TestAForbiddenForwardIsNotTriedAgain(t *testing.T) {
	s := startSite(t)
	s.start("v1-ready")
	s.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/portforward") {
			http.Error(w, "this user may not forward", http.StatusForbidden)
			return
		}
		server.ServeHTTP(w, r)
	})
	s.connect(s.open("svc", "web", "80")).want("")
	if len(s.notes) != 1 || !strings.Contains(<-s.notes, "this user may not forward") {
		t.Error("no note gives the server's refusal")
	}
}

func TestAPortInUse(t *testing.T) {
	s := startSite(t)
	first := s.open("svc", "web", "80")
	rule := first.rule
	rule.LocalPort = first.Address.Port()
	if _, err := Open(t.Context(), rule, s); err == nil || !strings.Contains(err.Error(), "is in use") {
		t.Errorf("got %v", err)
	}
	rule.AnyLocalPort = true
	second, err := Open(t.Context(), rule, s)
	s.check(err)
	second.Close()
}
