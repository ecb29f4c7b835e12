package dev

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/devload/devload/internal/driver/kube"
)

func podNamed(name string, restarts int32) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}},
		Status: corev1.PodStatus{
			ContainerStatuses: []corev1.ContainerStatus{{Name: "main", RestartCount: restarts}},
		},
	}
}

func TestLogsFollowARestartAndLeaveOldPods(t *testing.T) {
	var runs atomic.Int32
	lines, left, routes := make(chan string, 10), make(chan string, 10), http.NewServeMux()
	routes.HandleFunc("/api/v1/namespaces/shop/pods/{name}", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(podNamed(r.PathValue("name"), 1))
	})
	routes.HandleFunc("/api/v1/namespaces/shop/pods/{name}/log", func(w http.ResponseWriter, r *http.Request) {
		run := runs.Add(1)
		fmt.Fprintln(w, "run", run)
		if run > 1 { // The first one crashes.
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			left <- r.PathValue("name")
		}
	})
	server := httptest.NewServer(routes)
	defer server.Close()
	const kubeconfig = "{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}]}"
	dir := folderOf(t, map[string]string{"config": fmt.Sprintf(kubeconfig, server.URL)})
	api, err := kube.Open(filepath.Join(dir, "config"), "c")
	if err != nil {
		t.Fatal(err)
	}
	logs := Logs{OnLine: func(source, line string) { lines <- source + " " + line }}
	defer logs.Close()
	want := func(from <-chan string, text string) {
		t.Helper()
		if got := receive(t, from); got != text {
			t.Fatalf("got %q, want %q", got, text)
		}
	}
	logs.Follow(t.Context(), api, "web", []corev1.Pod{podNamed("old", 0)})
	want(lines, "old run 1")
	want(lines, "old run 2")
	logs.Follow(t.Context(), api, "web", []corev1.Pod{podNamed("old", 1)}) // An unchanged image repeats nothing.
	logs.Follow(t.Context(), api, "web", []corev1.Pod{podNamed("new", 0)})
	want(lines, "new run 3")
	want(left, "old")
}
