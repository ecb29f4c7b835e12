//go:build integration

package integration

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

// standInAPI serves HTTP/2 over TLS as an API server does, and returns its kubeconfig.
func standInAPI(t *testing.T, handler http.Handler) string {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Config.ConnContext = func(ctx context.Context, connection net.Conn) context.Context {
		return context.WithValue(ctx, connectionKey{}, connection)
	}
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

type connectionKey struct{}

// resetConnection ends with a TCP reset the connection on which a request came to standInAPI.
func resetConnection(_ http.ResponseWriter, request *http.Request) {
	secured, ok := request.Context().Value(connectionKey{}).(*tls.Conn)
	if !ok {
		panic("the request did not come to standInAPI")
	}
	plain, ok := secured.NetConn().(*net.TCPConn)
	if ok {
		_ = plain.SetLinger(0)
	}
	_ = secured.NetConn().Close()
}

func TestSilentAPIServerGetsANote(t *testing.T) {
	t.Parallel()
	p := emptyProject(t).with("KUBECONFIG=kubeconfig")
	silent := func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }
	p.write("kubeconfig", standInAPI(t, http.HandlerFunc(silent)))
	result := p.try("detect", "--timeout=10s", "-o", "json").
		wantStatus(1, "has not answered yet", "not done within 10s")
	wantEqual(t, "the error's code", result.report().ErrorCode, "timeout")
}
