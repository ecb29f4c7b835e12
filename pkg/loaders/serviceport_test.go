package loaders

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

	"github.com/devload/devload/internal/testkit/kubetest"
)

// clusterWithService has the Service web, whose one pod answers the first line that it gets, and then stays connected.
func clusterWithService(t *testing.T, ready corev1.ConditionStatus) *kubetest.Cluster {
	t.Helper()
	c := kubetest.Start(t)
	meta := metav1.ObjectMeta{Name: "web", Labels: map[string]string{"app": "web"}}
	c.Add("services", &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
		Selector: meta.Labels, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}},
	}})
	pod := corev1.Pod{ObjectMeta: meta}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
	c.PutPod(pod, "")
	c.Listen("web", 8080, func(connection io.ReadWriter) {
		line, _ := bufio.NewReader(connection).ReadString('\n')
		fmt.Fprint(connection, "served "+line)
		_, _ = io.Copy(io.Discard, connection)
	})
	return c
}

// cuttable hands a stream's connection to the test, which can then break it.
type cuttable struct {
	http.ResponseWriter
	broken context.Context //nolint:containedctx // Hijack takes none.
}

func (c cuttable) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	connection, buffered, err := http.NewResponseController(c.ResponseWriter).Hijack()
	if err == nil && c.broken.Err() == nil {
		context.AfterFunc(c.broken, func() { _ = connection.Close() })
	}
	return connection, buffered, err
}

func TestAForwardOutlastsAFlakyAPIServer(t *testing.T) {
	c := clusterWithService(t, corev1.ConditionTrue)
	broken, cutStreams := context.WithCancel(t.Context())
	defer cutStreams()
	var seen sync.Map
	c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		// The first answer to each different request is lost.
		if _, wasSeen := seen.LoadOrStore(r.Method+r.URL.Path, true); !wasSeen {
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(cuttable{w, broken}, r)
	})
	port, err := openServicePort(t.Context(), c.Client(t), kubetest.Namespace, "web")
	if err != nil {
		t.Fatal(err)
	}
	defer port.Close()
	ask := func() net.Conn {
		t.Helper()
		client, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(port.Address))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = client.Close() })
		_ = client.SetDeadline(time.Now().Add(time.Minute))
		fmt.Fprintln(client, "you")
		if answer, err := bufio.NewReader(client).ReadString('\n'); answer != "served you\n" {
			t.Fatalf("got %q and %v", answer, err)
		}
		return client
	}
	first := ask()
	cutStreams()
	if _, err := io.ReadAll(first); err != nil {
		t.Errorf("the client of a broken stream got %v, want to be disconnected", err)
	}
	ask()
}

func TestAForwardThatCannotWorkFailsAtOnce(t *testing.T) {
	for ready, want := range map[corev1.ConditionStatus]string{
		corev1.ConditionFalse: "no pod of Service default/web is ready",
		corev1.ConditionTrue:  "forward a port to pod default/web",
	} {
		c := clusterWithService(t, ready)
		c.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/portforward") {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			server.ServeHTTP(w, r)
		})
		_, err := openServicePort(t.Context(), c.Client(t), kubetest.Namespace, "web")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
