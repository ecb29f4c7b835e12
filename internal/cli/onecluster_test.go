package cli

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// The remote cluster is the current one when the command starts. While the command waits for that cluster's node,
// the user creates a development cluster, which becomes the current one.
func TestTheRegistryIsWrittenToTheClusterThatTheGuardChecked(t *testing.T) {
	for _, command := range []string{"up", "down"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
			var devRequests atomic.Int32
			var switchToDev atomic.Pointer[func()]
			devCluster := apiServer(t, func(w http.ResponseWriter, r *http.Request) {
				if !strings.Contains(r.URL.Path, "devload") {
					serveOneNode(w, r)
					return
				}
				devRequests.Add(1)
				w.WriteHeader(http.StatusForbidden)
			})
			remoteCluster := apiServer(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path != "/api/v1/nodes" {
					t.Errorf("the cluster that was never allowed got %s %s", r.Method, r.URL.Path)
					w.WriteHeader(http.StatusForbidden)
					return
				}
				(*switchToDev.Load())()
				fmt.Fprint(w, `{"items": [{"metadata": {"name": "n"}, "spec": {"providerID": "kind://docker/far/n"}}]}`)
			})
			use := func(current string) {
				text := fmt.Sprintf("current-context: %s\n"+
					"contexts: [{name: dev, context: {cluster: dev}}, {name: far, context: {cluster: far}}]\n"+
					"clusters: [{name: dev, cluster: {%s}}, {name: far, cluster: {%s}}]\n",
					current, devCluster, remoteCluster)
				if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
					t.Error(err)
				}
			}
			use("far")
			switchToDev.Store(new(func() { use("dev") }))

			_, stderr, _ := runApart(t, "", nil,
				"registry", command, "--kubeconfig", kubeconfig, "--wait=1m", "--allow-context=dev")
			if devRequests.Load() == 0 {
				t.Errorf("the allowed cluster was not asked about a registry: %s", stderr)
			}
		})
	}
}
