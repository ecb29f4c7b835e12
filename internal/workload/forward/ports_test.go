package forward

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/testkit/kubetest"
)

// anyPortTo returns a rule that takes any local port.
func (s *site) anyPortTo(kind, name, port string) Rule {
	s.t.Helper()
	rule, err := To(kind, name, port)
	s.check(err)
	rule.AnyLocalPort = true
	return rule
}

func (s *site) openPorts(rules ...Rule) *Ports {
	s.t.Helper()
	ports := &Ports{Cluster: s, Namespace: kubetest.Namespace}
	s.t.Cleanup(ports.Close)
	s.check(ports.Open(s.t.Context(), nil, rules))
	return ports
}

// targetsOf names the rules of the addresses that To returns.
func targetsOf(ctx context.Context, ports *Ports, pods ...corev1.Pod) (targets []string) {
	addresses := ports.To(ctx, pods)
	for rule, port := range ports.opened {
		if slices.Contains(addresses, port.Address.String()) {
			targets = append(targets, rule.Target())
		}
	}
	slices.Sort(targets)
	return targets
}

func podOfDeployment(namespace, name string) corev1.Pod {
	return corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name + "-1-a", Labels: map[string]string{"app": name, "pod-template-hash": "1"},
		OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: name + "-1", Controller: new(true)}},
	}}
}

func TestWhichPortsLeadToAPod(t *testing.T) {
	s := startSite(t)
	ports := s.openPorts(
		s.anyPortTo("svc", "web", "80"), s.anyPortTo("svc", "web", "81"), s.anyPortTo("svc", "absent", "80"),
		s.anyPortTo("deploy", "web", "9229"), s.anyPortTo("deploy", "api", "80"), s.anyPortTo("pod", "api-1-a", "80"))
	for _, c := range []struct{ namespace, name, want string }{
		{kubetest.Namespace, "web", "[deployment/web:9229 service/web:80]"},
		{kubetest.Namespace, "api", "[deployment/api:80 pod/api-1-a:80]"},
		{kubetest.Namespace, "other", "[]"},
		{"elsewhere", "web", "[]"},
	} {
		if got := fmt.Sprint(targetsOf(t.Context(), ports, podOfDeployment(c.namespace, c.name))); got != c.want {
			t.Errorf("%s lead to %s/%s, want %s", got, c.namespace, c.name, c.want)
		}
	}
}

func TestAServiceIsReadOnceForManyCallsAndOutlastsAnOutage(t *testing.T) {
	s := startSite(t)
	ports := s.openPorts(s.anyPortTo("svc", "web", "80"), s.anyPortTo("deploy", "web", "9229"))
	var requests atomic.Int32
	s.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if requests.Add(1) > 1 {
			<-r.Context().Done()
			return
		}
		server.ServeHTTP(w, r)
	})
	pods := []corev1.Pod{podOfDeployment(kubetest.Namespace, "web")}
	for range 3 {
		if got := ports.To(t.Context(), pods); len(got) != 2 || requests.Load() != 1 {
			t.Fatalf("got %q after %d requests, want two addresses after one", got, requests.Load())
		}
	}

	for _, port := range ports.opened {
		if last := port.service.Load(); last != nil {
			last.readAt = last.readAt.Add(-serviceLifetime)
		}
	}
	began := time.Now()
	got := ports.To(t.Context(), pods)
	if took := time.Since(began); len(got) != 2 || requests.Load() != 2 || took > 10*longestLookup {
		t.Errorf("in an outage, got %q after %s and %d requests", got, took, requests.Load())
	}
}

func TestAServiceThatIsAppliedLaterIsFoundAtOnce(t *testing.T) {
	s := startSite(t)
	ports := s.openPorts(s.anyPortTo("svc", "api", "80"))
	pods := []corev1.Pod{podOfDeployment(kubetest.Namespace, "api")}
	if got := ports.To(t.Context(), pods); got != nil {
		t.Errorf("with no Service, got %q", got)
	}
	s.Add("services", &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "api"}, Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "api"},
		Ports:    []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}},
	}})
	if got := ports.To(t.Context(), pods); len(got) != 1 {
		t.Errorf("with the Service, got %q", got)
	}
}

func TestAFlagTakesOverTheProjectsPortAndCloseFreesIt(t *testing.T) {
	s := startSite(t)
	ports := s.openPorts(s.anyPortTo("deploy", "web", "80"))
	web, api := podOfDeployment(kubetest.Namespace, "web"), podOfDeployment(kubetest.Namespace, "api")
	address := ports.To(t.Context(), []corev1.Pod{web})[0]
	_, number, err := net.SplitHostPort(address)
	s.check(err)
	ofFlag, err := Parse(number + ":deployment/api:80")
	s.check(err)
	ofProject, err := Parse(number + ":deployment/web:80")
	s.check(err)

	s.check(ports.Open(t.Context(), []Rule{ofFlag}, []Rule{ofProject}))
	if got := fmt.Sprint(targetsOf(t.Context(), ports, web, api)); got != "[deployment/api:80]" {
		t.Errorf("the ports lead to %s, want only the flag's target", got)
	}
	ports.Close()
	if connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", address); err == nil {
		_ = connection.Close()
		t.Errorf("%s is still open", address)
	}
}
