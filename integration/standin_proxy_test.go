//go:build integration

package integration

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// apiProxy passes requests on to the API server of a kubeconfig.
func apiProxy(t *testing.T, kubeconfig string) *httputil.ReverseProxy {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	check(t, err)
	config.NextProtos = []string{"http/1.1"} // HTTP/2 cannot carry an attach or a port-forward.
	upstream, err := url.Parse(config.Host)
	check(t, err)
	transport, err := rest.TransportFor(config)
	check(t, err)
	return &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(upstream)
			request.Out.Header.Del("Accept-Encoding") // The answers may have to be edited.
		},
	}
}

// behind returns the project with a kubeconfig whose server is the handler.
func (p *project) behind(handler http.Handler) *project {
	p.t.Helper()
	name := unique("kubeconfig")
	p.write(name, standInAPI(p.t, handler))
	return p.with("KUBECONFIG=" + p.path(name))
}

// withNodesRewritten shows the project a cluster's Node objects with one text replaced,
// for marks that cannot be changed.
func (p *project) withNodesRewritten(kubeconfig, old, replacement string) *project {
	p.t.Helper()
	proxy := apiProxy(p.t, kubeconfig)
	proxy.ModifyResponse = func(response *http.Response) error {
		if !strings.HasPrefix(response.Request.URL.Path, "/api/v1/nodes") {
			return nil
		}
		return editBody(response, func(body []byte) ([]byte, error) {
			return bytes.ReplaceAll(body, []byte(old), []byte(replacement)), nil
		})
	}
	return p.behind(proxy)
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
