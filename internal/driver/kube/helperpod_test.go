package kube

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// forgetfulServer stores the pods that it is asked to create, but loses some of its answers.
type forgetfulServer struct {
	mu          sync.Mutex
	pods        map[string]bool
	answersLost int
}

func (s *forgetfulServer) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r.Method {
	case http.MethodDelete:
		delete(s.pods, path.Base(r.URL.Path))
	case http.MethodPost:
		var pod corev1.Pod
		_ = json.NewDecoder(r.Body).Decode(&pod)
		if pod.Name == "" {
			pod.Name = fmt.Sprint(pod.GenerateName, len(s.pods))
		}
		existed := s.pods[pod.Name]
		s.pods[pod.Name] = true
		if s.answersLost > 0 {
			s.answersLost--
			hangUp(w, r)
		}
		if existed {
			w.WriteHeader(http.StatusConflict)
		}
	}
	serveEmptyObject(w, r)
}

func TestALostAnswerLeavesNoStrayPod(t *testing.T) {
	spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}
	synctest.Test(t, func(t *testing.T) {
		server := &forgetfulServer{pods: map[string]bool{}, answersLost: 1}
		helper, err := clientInMemory(t, server.serve).StartHelper(t.Context(), "shop", "node", spec)
		if err != nil || len(server.pods) != 1 || !server.pods[helper.Name] {
			t.Errorf("after one lost answer it gave %+v and %v, and the server has %v", helper, err, server.pods)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		server := &forgetfulServer{pods: map[string]bool{}, answersLost: 100}
		_, err := clientInMemory(t, server.serve).StartHelper(t.Context(), "shop", "node", spec)
		if err == nil || len(server.pods) != 0 {
			t.Errorf("with every answer lost it gave %v, and the server has %v", err, server.pods)
		}
	})
}

func TestWhichHelpersAreStale(t *testing.T) {
	for _, test := range []struct {
		isShell bool
		phase   corev1.PodPhase
		age     time.Duration
		want    bool
	}{
		{true, corev1.PodFailed, time.Second, true},
		{true, corev1.PodRunning, time.Hour, false},
		{true, corev1.PodPending, 2 * time.Minute, false},
		{true, corev1.PodPending, time.Hour, true},
		{false, corev1.PodSucceeded, time.Second, false},
		{false, corev1.PodSucceeded, 2 * time.Minute, true},
		{false, corev1.PodRunning, 2 * time.Minute, false},
		{false, corev1.PodRunning, time.Hour, true},
	} {
		var pod corev1.Pod
		pod.CreationTimestamp.Time = time.Now().Add(-test.age)
		pod.Spec.Containers = []corev1.Container{{Stdin: test.isShell}}
		pod.Status.Phase = test.phase
		if got := isStale(pod); got != test.want {
			t.Errorf("got %t for %+v", got, test)
		}
	}
}

// startsAfter is how long the pod of awaitPod is pending. It is no multiple of any interval between checks.
const startsAfter = 20*time.Second + 37*time.Millisecond

type middleware func(http.HandlerFunc) http.HandlerFunc

// awaitPod waits for a pod on a server that treats watches and other reads by these handlers.
// It returns how long after the pod's start the wait ended, by the test's clock.
func awaitPod(t *testing.T, watch http.HandlerFunc, wrapRead middleware) (time.Duration, error) {
	t.Helper()
	started := time.Now().Add(startsAfter)
	read := wrapRead(func(w http.ResponseWriter, _ *http.Request) {
		phase := corev1.PodRunning
		if time.Now().Before(started) {
			phase = corev1.PodPending
		}
		fmt.Fprintf(w, `{"status": {"phase": %q}}`, phase)
	})
	client := clientInMemory(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") {
			watch(w, r)
		} else {
			read(w, r)
		}
	})
	helper := &Helper{Namespace: "shop", Name: "web", client: client}
	err := helper.Await(t.Context(), func(pod corev1.Pod) (bool, error) {
		return pod.Status.Phase == corev1.PodRunning, nil
	})
	return time.Since(started), err
}

// reportChange serves a watch that has one event, when the pod of awaitPod starts.
func reportChange() http.HandlerFunc {
	started := time.Now().Add(startsAfter)
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
			return
		case <-time.After(time.Until(started)):
		}
		const object = `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata"}`
		fmt.Fprintln(w, `{"type": "MODIFIED", "object": `+object+`}`)
		_ = http.NewResponseController(w).Flush()
		staySilent(w, r)
	}
}

func unchanged(handler http.HandlerFunc) http.HandlerFunc { return handler }

func TestAWaitIsWokenByItsWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int32
		counted := func(read http.HandlerFunc) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) {
				reads.Add(1)
				read(w, r)
			}
		}
		late, err := awaitPod(t, failingFirst(1, hangUp, reportChange()), counted)
		if err != nil || late != 0 || reads.Load() > 15 {
			t.Errorf("the wait ended %s late, after %d reads, with %v", late, reads.Load(), err)
		}
	})
}

func TestAWaitNeedsNoWorkingWatch(t *testing.T) {
	for name, watch := range map[string]http.HandlerFunc{
		"forbidden": refuse(http.StatusForbidden),
		"broken":    hangUp,
		"silent":    staySilent,
		"empty":     func(http.ResponseWriter, *http.Request) {},
	} {
		synctest.Test(t, func(t *testing.T) {
			late, err := awaitPod(t, watch, unchanged)
			if err != nil || late > recheckInterval {
				t.Errorf("with a %s watch, the wait ended %s late with %v", name, late, err)
			}
		})
	}
}

func TestAWaitOutlastsOnlyAShortOutage(t *testing.T) {
	outage := func(status int, length time.Duration) middleware {
		over := time.Now().Add(length)
		return func(read http.HandlerFunc) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) {
				if time.Now().Before(over) {
					refuse(status)(w, r)
				} else {
					read(w, r)
				}
			}
		}
	}
	synctest.Test(t, func(t *testing.T) {
		if _, err := awaitPod(t, hangUp, outage(http.StatusServiceUnavailable, 45*time.Second)); err != nil {
			t.Error(err)
		}
		_, err := awaitPod(t, hangUp, outage(http.StatusTooManyRequests, time.Hour))
		wantError(t, err, "gave up after 1m0s", "is busy")
		_, err = awaitPod(t, hangUp, outage(http.StatusNotFound, time.Second))
		wantError(t, err, "watch pod shop/web")
	})
}
