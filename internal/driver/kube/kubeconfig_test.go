//go:build unix

package kube

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/atomicfile"
	"github.com/devload/devload/internal/base/problem"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := atomicfile.Write(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func serveOneNode(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(w, `{"items": [{"metadata": {"name": "n"}}]}`)
}

func wantOneNode(t *testing.T, path string) {
	t.Helper()
	client, err := Open(path, "")
	if err != nil {
		t.Fatal(err)
	}
	if nodes, err := client.ListNodes(t.Context()); err != nil || len(nodes) != 1 {
		t.Errorf("got %v, %v", nodes, err)
	}
}

const contextOnly = "contexts: [{name: a, context: {cluster: a, user: a}}]\n"

func TestSeveralFilesWithRelativePathsAndAPlugin(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer from-the-plugin" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		serveOneNode(w, r)
	}))
	defer server.Close()
	folder := t.TempDir()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	write(t, folder+"/cluster/ca.pem", string(authority))
	const credential = `{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", ` +
		`"status": {"token": "from-the-plugin"}}`
	write(t, folder+"/user/login", "#!/bin/sh\necho '"+credential+"'")
	const plugin = "exec: {apiVersion: client.authentication.k8s.io/v1, command: ./login, interactiveMode: Never}"
	clusters := fmt.Sprintf("clusters: [{name: a, cluster: {server: %q, certificate-authority: ca.pem}}]", server.URL)
	files := []string{
		folder + "/missing",
		write(t, folder+"/cluster/config", contextOnly+clusters),
		write(t, folder+"/user/config", "users: [{name: a, user: {"+plugin+"}}]"),
	}
	t.Setenv("KUBECONFIG", strings.Join(files, string(os.PathListSeparator)))
	_, err := Open("", "")
	if problem.CodeOf(err) != problem.Config || !strings.Contains(err.Error(), "no current context") {
		t.Errorf("with no current context: %v", err)
	}
	write(t, files[0], "current-context: a")
	wantOneNode(t, "")
}

func TestThroughAProxy(t *testing.T) {
	proxy := httptest.NewServer(http.HandlerFunc(serveOneNode))
	defer proxy.Close()
	clusters := fmt.Sprintf("clusters: [{name: a, cluster: {server: 'http://127.0.0.1:1', proxy-url: %q}}]", proxy.URL)
	path := write(t, filepath.Join(t.TempDir(), "config"), "current-context: a\n"+contextOnly+clusters)
	wantOneNode(t, path)
}
