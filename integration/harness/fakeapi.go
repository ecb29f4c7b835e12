//go:build linux

package harness

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// FakeAPI serves HTTP/2 over TLS as an API server does, and returns its kubeconfig.
func FakeAPI(t *testing.T, handler http.Handler) string {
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
current-context: fake
contexts: [{name: fake, context: {cluster: fake}}]
clusters: [{name: fake, cluster: {server: %q, insecure-skip-tls-verify: true}}]
`, server.URL)
}

type connectionKey struct{}

// ResetConnection ends with a TCP reset the connection on which a request came to FakeAPI.
func ResetConnection(_ http.ResponseWriter, request *http.Request) {
	secured, ok := request.Context().Value(connectionKey{}).(*tls.Conn)
	if !ok {
		panic("the request did not come to FakeAPI")
	}
	plain, ok := secured.NetConn().(*net.TCPConn)
	if ok {
		_ = plain.SetLinger(0)
	}
	_ = secured.NetConn().Close()
}

// APIProxy passes requests on to the API server of a kubeconfig.
func APIProxy(t *testing.T, kubeconfig string) *httputil.ReverseProxy {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	Check(t, err)
	config.NextProtos = []string{"http/1.1"} // HTTP/2 cannot carry an attach or a port-forward.
	upstream, err := url.Parse(config.Host)
	Check(t, err)
	transport, err := rest.TransportFor(config)
	Check(t, err)
	return &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(upstream)
			request.Out.Header.Del("Accept-Encoding") // The answers may have to be edited.
		},
	}
}

// Behind returns the project with a kubeconfig whose server is the handler.
func (p *Project) Behind(handler http.Handler) *Project {
	p.T.Helper()
	name := Unique("kubeconfig")
	p.Write(name, FakeAPI(p.T, handler))
	return p.With("KUBECONFIG=" + p.Path(name))
}

// WithNodesRewritten shows the project a cluster's Node objects with one text replaced,
// for marks that cannot be changed.
func (p *Project) WithNodesRewritten(kubeconfig, old, replacement string) *Project {
	p.T.Helper()
	proxy := APIProxy(p.T, kubeconfig)
	proxy.ModifyResponse = func(response *http.Response) error {
		if !strings.HasPrefix(response.Request.URL.Path, "/api/v1/nodes") {
			return nil
		}
		return editBody(response, func(body []byte) ([]byte, error) {
			return bytes.ReplaceAll(body, []byte(old), []byte(replacement)), nil
		})
	}
	return p.Behind(proxy)
}

func editBody(response *http.Response, edit func([]byte) ([]byte, error)) error {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	body, err = edit(body)
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), -1
	response.Header.Del("Content-Length")
	return err
}

// APIFront stands before the lab's API server. It answers a request itself, or passes it to the server.
type APIFront func(w http.ResponseWriter, request *http.Request, server http.Handler)

// KubeconfigThrough returns the path of a kubeconfig that reaches the lab's API server through a front on loopback.
func KubeconfigThrough(t *testing.T, front APIFront) string {
	t.Helper()
	server := APIProxy(t, Lab.Cluster.Kubeconfig)
	handler := func(w http.ResponseWriter, request *http.Request) { front(w, request, server) }
	path := filepath.Join(t.TempDir(), "kubeconfig")
	WriteFile(t, path, FakeAPI(t, http.HandlerFunc(handler)))
	return path
}
