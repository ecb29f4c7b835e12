package rollout

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders"
)

const (
	tag = "docker.io/library/app:dev"
	ref = "docker.io/library/app:devload-aaaaaaaaaaaa"
	// The IDs are short, so that the expected changes are readable.
	newID, oldID digest.Digest = "sha256:new", "sha256:old"
)

// loaded is the image of all these tests. Its tag has just moved to the new build.
var loaded = []loaders.ImageReport{{
	Name: tag, Ref: ref, ID: newID, Digests: []digest.Digest{newID},
	Nodes: []loaders.NodeReport{{Name: "node", Status: loaders.Loaded, RefUsable: true}},
}}

// fill sets the fields of an object that a YAML mapping names, and keeps the others. The braces may be left out.
func fill[Object any](t *testing.T, object *Object, fields string) {
	t.Helper()
	if err := yaml.Unmarshal([]byte("{"+strings.ReplaceAll(fields, "\t", " ")+"}"), object); err != nil {
		t.Fatal(err)
	}
}

// workloadOf returns a workload called app, whose container main names the image.
func workloadOf(t *testing.T, kind workload.Kind, image, fields string) workload.Workload {
	t.Helper()
	w := workload.Workload{Kind: kind}
	w.Namespace, w.Name, w.ResourceVersion = "shop", "app", "7"
	w.Spec.Template.Spec.Containers = []corev1.Container{{Name: "main", Image: image}}
	fill(t, &w, fields)
	return w
}

// podsOf reads words such as new-ready, and returns a pod for each: app-0, app-1 and so on.
// The first part of a word is the build that the pod names and runs.
func podsOf(words string) (pods []corev1.Pod) {
	for i, word := range strings.Fields(words) {
		build, state, _ := strings.Cut(word, "-")
		name := fmt.Sprint("app-", i)
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name + word)}}
		image := map[string]string{"new": ref, "old": tag}[build]
		pod.Spec = corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "main", Image: image}}}
		pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
		status := corev1.ContainerStatus{Name: "main", ImageID: "sha256:" + build, ContainerID: "containerd://" + name}
		status.State.Running = &corev1.ContainerStateRunning{}
		switch state {
		case "ready":
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		case "pending":
			status = corev1.ContainerStatus{Name: "main"}
		}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{status}
		pods = append(pods, pod)
	}
	return pods
}

func rolloutOf(w workload.Workload, options Options, earlier ...corev1.Pod) *Rollout {
	return &Rollout{Workload: w, images: loaded, options: options, uses: options.usesOf(w, loaded), earlier: earlier}
}

// waitOn returns the wait of a rollout that has changed the workload, and has just seen these pods.
// Every container's log has two lines.
func waitOn(t *testing.T, w workload.Workload, options Options, pods ...corev1.Pod) *wait {
	t.Helper()
	r := rolloutOf(w, options)
	r.api = kubetest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) == "log" {
			fmt.Fprint(w, "starting\nno database\n")
		} else {
			fmt.Fprint(w, "{}")
		}
	})
	waiting := newWait(intent{Rollout: r, wanted: r.uses}, time.Now(), &event.Workload{Changed: true})
	waiting.current, waiting.pods = w, pods
	return waiting
}

// listen returns a context whose messages are collected, each on a line.
func listen(t *testing.T) (context.Context, *strings.Builder) {
	t.Helper()
	var heard strings.Builder
	return event.Listen(t.Context(), func(e event.Event) { fmt.Fprintln(&heard, e.Text) }), &heard
}

// wantError checks that the error has the text, or that there is none if the text is empty.
func wantError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("%s: got the error %v, want %q", name, err, want)
	}
}
