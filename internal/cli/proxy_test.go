package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const proxyPassword = "s3cret"

// refusingProxy returns the URL, with a login, of a proxy that answers with the status. With zero, nothing listens.
func refusingProxy(t *testing.T, status int) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	address := server.Listener.Addr().String()
	if status == 0 {
		address = "127.0.0.1:1"
	}
	return "http://me:" + proxyPassword + "@" + address
}

// kubeconfigFor writes a kubeconfig whose one cluster has these fields.
func kubeconfigFor(t *testing.T, cluster string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "kubeconfig")
	text := "current-context: a\n" +
		"contexts: [{name: a, context: {cluster: a}}]\n" +
		"clusters: [{name: a, cluster: {" + cluster + "}}]\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// runApart runs the program in a process of its own, since Go reads the proxy variables once.
func runApart(t *testing.T, cluster string, env []string, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	home := t.TempDir()
	var out, errs strings.Builder
	cmd := exec.CommandContext(t.Context(), "devload-main", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = home, &out, &errs
	cmd.Env = []string{
		"HOME=" + home, "KUBECONFIG=" + kubeconfigFor(t, cluster), "DOCKER_HOST=unix://" + home + "/no.sock",
	}
	cmd.Env = append(cmd.Env, env...)
	err := cmd.Run()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func wantProxyNamed(t *testing.T, printed, proxy string, parts ...string) {
	t.Helper()
	_, address, _ := strings.Cut(proxy, "@")
	for _, part := range append(parts, "the proxy http://"+address) {
		if !strings.Contains(printed, part) {
			t.Errorf("no %q in: %s", part, printed)
		}
	}
	for _, part := range []string{proxyPassword, "start the cluster", "check that the registry runs", "docker login"} {
		if strings.Contains(printed, part) {
			t.Errorf("%q is in: %s", part, printed)
		}
	}
}

var proxyVerdicts = map[int]string{
	0:                            "takes no connection",
	http.StatusForbidden:         "refuses the request",
	http.StatusProxyAuthRequired: "wants a login",
	http.StatusBadGateway:        "Bad Gateway",
}

// The servers' names in these tests are never looked up: only the proxy on loopback hears of them.

func TestAProxyThatRefusesTheAPIServerIsNamed(t *testing.T) {
	t.Parallel()
	const server = `server: "https://cluster.invalid:6443"`
	for status, verdict := range proxyVerdicts {
		proxy := refusingProxy(t, status)
		stdout, stderr, _ := runApart(t, server, []string{"HTTPS_PROXY=" + proxy}, "detect", "-o", "json")
		wantProxyNamed(t, stdout+stderr, proxy, verdict,
			"HTTPS_PROXY", "add cluster.invalid to NO_PROXY", "cluster-unreachable")

		_, stderr, _ = runApart(t, fmt.Sprintf("%s, proxy-url: %q", server, proxy), nil, "detect")
		wantProxyNamed(t, stderr, proxy, verdict, "remove proxy-url")
		if strings.Contains(stderr, "NO_PROXY") {
			t.Errorf("NO_PROXY does not apply to proxy-url: %s", stderr)
		}
	}
	proxy := refusingProxy(t, http.StatusForbidden)
	env := []string{"http_proxy=" + proxy, "no_proxy=other"}
	_, stderr, _ := runApart(t, `server: "http://cluster.invalid"`, env, "detect")
	wantProxyNamed(t, stderr, proxy, "from http_proxy", "add cluster.invalid to no_proxy")
}

func TestAProxyThatRefusesARegistryIsNamed(t *testing.T) {
	t.Parallel()
	cluster := apiServer(t, serveOneNode)
	for status, verdict := range proxyVerdicts {
		t.Run(verdict, func(t *testing.T) {
			t.Parallel()
			proxy := refusingProxy(t, status)
			env := []string{"HTTPS_PROXY=" + proxy, "HTTP_PROXY=" + proxy}
			_, stderr, _ := runApart(t, cluster, env, "load", "registry://registry.invalid/app:v1")
			wantProxyNamed(t, stderr, proxy, verdict, "add registry.invalid to NO_PROXY")
		})
	}
}
