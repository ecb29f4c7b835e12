package follow

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/rollout"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders"
)

var newestBuild = []loaders.ImageReport{{Name: "r.io/web:dev", Digests: []digest.Digest{"sha256:new"}}}

func sceneOf(pods ...corev1.Pod) rollout.Scene {
	return rollout.Scene{Contents: workload.Contents{Pods: pods}, Builds: newestBuild}
}

// runningPod is ready, and runs that image in the container called run.
func runningPod(name, imageID, run string) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), ResourceVersion: run},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "r.io/web:dev"}}},
		Status: corev1.PodStatus{
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{{
				Name: "main", ImageID: imageID, ContainerID: "containerd://" + run,
				State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
			}},
		},
	}
}

// screen collects the lines of pods' logs.
type screen struct {
	t     *testing.T
	lines chan string
}

func (s screen) show(e event.Event) {
	if e.Kind == event.Log {
		if e.Image != "r.io/web:dev" {
			s.t.Errorf("a line is about the image %q", e.Image)
		}
		s.lines <- e.Pod + " " + e.Text
	}
}

func (s screen) want(lines ...string) {
	s.t.Helper()
	for _, want := range lines {
		if got := receive(s.t, s.lines); got != want {
			s.t.Fatalf("got %q, want %q", got, want)
		}
	}
}

// viewOf starts on an empty namespace, whose server answers every request with a log.
func viewOf(t *testing.T, logs func(r *http.Request, say func(second, text string))) (*podView, screen) {
	t.Helper()
	api := kubetest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		logs(r, func(second, text string) {
			fmt.Fprintf(w, "2026-01-01T00:00:%sZ %s", second, text)
			_ = http.NewResponseController(w).Flush()
		})
	})
	ctx, stop := context.WithCancel(t.Context())
	var background sync.WaitGroup
	t.Cleanup(func() {
		stop()
		background.Wait()
	})
	shown := screen{t: t, lines: make(chan string, 100)}
	view := newPodView(event.Listen(ctx, shown.show), newAPIClient(api), &background)
	return view, shown
}

func TestLogsGoOnWhereABrokenStreamEnded(t *testing.T) {
	var streams atomic.Int32
	view, shown := viewOf(t, func(r *http.Request, say func(second, text string)) {
		stream := streams.Add(1)
		if r.FormValue("tailLines") != "" || stream > 1 && r.FormValue("sinceTime") != "2026-01-01T00:00:07Z" {
			t.Errorf("the log is opened with %s", r.URL.RawQuery)
		}
		say("07.1", "one\n")
		switch stream {
		case 1: // The connection breaks within a line.
			say("07.2", "tw")
			panic(http.ErrAbortHandler)
		case 2: // The stream ends in good order, as when the kubelet finds it idle.
			say("07.2", "two\n")
		default:
			say("07.2", "two\n")
			say("07.2", "at the same time\n")
			say("07.3", "three\n")
			<-r.Context().Done()
		}
	})
	view.update(sceneOf(runningPod("web", "sha256:new", "1")), nil)
	shown.want("web one", "web two", "web at the same time", "web three")
}

func TestLogsBeginWithARunThatHasEndedAlready(t *testing.T) {
	view, shown := viewOf(t, func(r *http.Request, say func(second, text string)) {
		if r.FormValue("previous") == "true" {
			say("01", "crashed\n")
			return
		}
		say("02", "up\n")
		<-r.Context().Done()
	})
	pod := runningPod("web", "sha256:new", "2")
	pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
		ContainerID: "containerd://1",
	}
	view.update(sceneOf(pod), nil)
	shown.want("web crashed", "web up")
}

func TestOnlyPodsOfANewestBuildAreShownUntilTheyAreDeleted(t *testing.T) {
	left := make(chan struct{}, 10)
	view, shown := viewOf(t, func(r *http.Request, say func(second, text string)) {
		say("01", "up\n")
		<-r.Context().Done()
		left <- struct{}{}
	})
	old, first, second := runningPod("old", "sha256:old", "1"), runningPod("first", "sha256:new", "2"),
		runningPod("second", "sha256:new", "3")
	view.update(sceneOf(old, first), nil)
	shown.want("first up")
	view.update(sceneOf(old, first), nil)
	first.DeletionTimestamp = new(metav1.Now())
	view.update(sceneOf(old, first, second), nil)
	shown.want("second up")
	receive(t, left)
}
