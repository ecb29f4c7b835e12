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

	"github.com/devload/devload/internal/driver/kube"
)

func TestLogsGoOnWhereABrokenStreamEnded(t *testing.T) {
	pod := podNamed("web", 0)
	pod.Status.ContainerStatuses[0].State.Running = &corev1.ContainerStateRunning{}
	var reads, streams atomic.Int32
	routes := http.NewServeMux()
	routes.HandleFunc("/api/v1/namespaces/shop/pods/web", func(w http.ResponseWriter, _ *http.Request) {
		if reads.Add(1) == 1 {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		_ = json.NewEncoder(w).Encode(pod)
	})
	routes.HandleFunc("/api/v1/namespaces/shop/pods/web/log", func(w http.ResponseWriter, r *http.Request) {
		say := func(stamp, text string) {
			if r.FormValue("timestamps") == "true" {
				fmt.Fprint(w, stamp, " ")
			}
			fmt.Fprint(w, text)
			_ = http.NewResponseController(w).Flush()
		}
		stream := streams.Add(1)
		if stream > 1 && r.FormValue("sinceTime") != "2026-01-01T00:00:07Z" {
			t.Errorf("the log is opened again with %s", r.URL.RawQuery)
		}
		say("2026-01-01T00:00:07.1Z", "one\n")
		switch stream {
		case 1: // The connection breaks within a line.
			say("2026-01-01T00:00:07.2Z", "tw")
			panic(http.ErrAbortHandler)
		case 2: // The stream ends in good order, as when the kubelet finds it idle.
			say("2026-01-01T00:00:07.2Z", "two\n")
		default:
			say("2026-01-01T00:00:07.2Z", "two\n")
			say("2026-01-01T00:00:07.3Z", "three\n")
			<-r.Context().Done()
		}
	})
	server := httptest.NewServer(routes)
	defer server.Close()
	config := fmt.Sprintf("clusters: [{name: c, cluster: {server: %q}}]\n", server.URL) +
		"contexts: [{name: c, context: {cluster: c}}]"
	api, err := kube.Open(filepath.Join(folderOf(t, map[string]string{"config": config}), "config"), "c")
	if err != nil {
		t.Fatal(err)
	}
	lines := make(chan string, 10)
	logs := Logs{OnLine: func(_, line string) { lines <- line }}
	defer logs.Close()
	logs.Follow(t.Context(), api, "web", []corev1.Pod{pod})
	for _, want := range []string{"one", "two", "three"} {
		if got := receive(t, lines); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}
