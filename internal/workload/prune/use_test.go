package prune

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/devload/devload/internal/base/atomicfile"
	"github.com/devload/devload/internal/driver/kube"
)

func TestEveryKindOfContainerUsesItsImage(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/pods" {
			fmt.Fprint(w, "{}")
			return
		}
		fmt.Fprint(w, `{"items": [{"spec": {"nodeName": "n"}, "status": {"containerStatuses": [{"imageID": "main"}],
			"initContainerStatuses": [{"imageID": "init"}], "ephemeralContainerStatuses": [{"imageID": "debug"}]}}]}`)
	}))
	defer server.Close()
	path := filepath.Join(t.TempDir(), "config")
	config := fmt.Appendf(nil,
		"contexts: [{name: a, context: {cluster: a}}]\nclusters: [{name: a, cluster: {server: %q}}]", server.URL)
	if err := atomicfile.Write(path, config, 0o600); err != nil {
		t.Fatal(err)
	}
	api, err := kube.Open(path, "a")
	if err != nil {
		t.Fatal(err)
	}
	var use Use
	err = use.ReadWorkloads(t.Context(), api, "")
	for _, id := range []string{"main", "init", "debug"} {
		if use.running[running{"n", id}] == "" {
			t.Errorf("%s is not in use: %v", id, err)
		}
	}
}
