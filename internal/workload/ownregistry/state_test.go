package ownregistry

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/testkit/kubetest"
)

// clusterFailingOn has devload's namespace and nothing else, and fails to read one resource.
func clusterFailingOn(t *testing.T, resource string) *kube.Client {
	t.Helper()
	var deleted atomic.Bool
	return kubetest.Serve(t, func(w http.ResponseWriter, request *http.Request) {
		switch {
		case strings.Contains(request.URL.Path, "/"+resource+"/"):
			w.WriteHeader(http.StatusInternalServerError)
		case request.URL.Path != "/api/v1/namespaces/devload-registry" ||
			deleted.Swap(request.Method == http.MethodDelete):
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprintf(w, `{"metadata": {"labels": {%q: %q}}}`, kube.ManagedBy, kube.Manager)
		}
	})
}

func TestDownFailsIfItCannotTellWhatIsLeft(t *testing.T) {
	for resource, fails := range map[string]bool{"none": false, "configmaps": true, "deployments": true} {
		if err := Down(t.Context(), clusterFailingOn(t, resource)); (err != nil) != fails {
			t.Errorf("with %s unreadable, it gives %v", resource, err)
		}
	}
}
