//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

// standInAPI serves HTTP/2 over TLS as an API server does, and returns its kubeconfig.
func standInAPI(t *testing.T, handler http.Handler) string {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return fmt.Sprintf(`
apiVersion: v1
kind: Config
current-context: stand-in
contexts: [{name: stand-in, context: {cluster: stand-in}}]
clusters: [{name: stand-in, cluster: {server: %q, insecure-skip-tls-verify: true}}]
`, server.URL)
}

func TestSilentAPIServerIsCalledSilent(t *testing.T) {
	t.Parallel()
	p := emptyProject(t).with("KUBECONFIG=kubeconfig")
	p.write("kubeconfig", standInAPI(t, http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })))
	p.try("detect").wantStatus(1, "cannot reach the cluster", "no answer within")
}
