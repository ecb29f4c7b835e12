package ownregistry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/devload/devload/internal/driver/kube"
)

// clusterFailingOn has devload's namespace and nothing else, and fails to read one resource.
func clusterFailingOn(t *testing.T, resource string) *kube.Client {
	t.Helper()
	var deleted atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch {
		case strings.Contains(request.URL.Path, "/"+resource+"/"):
			w.WriteHeader(http.StatusInternalServerError)
		case request.URL.Path != "/api/v1/namespaces/devload-registry" ||
			deleted.Swap(request.Method == http.MethodDelete):
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprintf(w, `{"metadata": {"labels": {%q: %q}}}`, kube.ManagedBy, kube.Manager)
		}
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Appendf(nil,
		"clusters: [{name: a, cluster: {server: %q}}]\ncontexts: [{name: a, context: {cluster: a}}]", server.URL)
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	api, err := kube.Open(path, "a")
	if err != nil {
		t.Fatal(err)
	}
	return api
}

func TestDownFailsIfItCannotTellWhatIsLeft(t *testing.T) {
	for resource, fails := range map[string]bool{"none": false, "configmaps": true, "deployments": true} {
		if _, err := Down(t.Context(), clusterFailingOn(t, resource)); (err != nil) != fails {
			t.Errorf("with %s unreadable, it gives %v", resource, err)
		}
	}
}
