//go:build integration

package integration

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/devload/devload/integration/lab/replica"
)

// shellStandIn is a script that takes only the given command lines, and opens a shell for each with `docker exec`.
func shellStandIn(execArguments map[string]string) string {
	var cases strings.Builder
	for line, arguments := range execArguments {
		fmt.Fprintf(&cases, "'%s') exec docker exec --interactive %s sh ;;\n", line, arguments)
	}
	return "case $* in\n" + cases.String() + "esac\necho \"$0: unknown command: $*\" >&2\nexit 2\n"
}

// addVMShell gives the product's VM program, if it has one, to those beside the replica.
func addVMShell(t *testing.T, r *replica.Replica) {
	t.Helper()
	format, inVM := map[replica.Product]string{
		replica.MicroK8s:       "multipass exec NODE -- sh",
		replica.Minikube:       "minikube ssh --profile " + r.Name + " --node NODE --native-ssh=false -- sh",
		replica.Colima:         "colima ssh --profile default -- sh",
		replica.RancherDesktop: "rdctl shell sh",
	}[r.Product]
	if !inVM {
		return
	}
	program, line, _ := strings.Cut(format, " ")
	shells := map[string]string{}
	for _, node := range r.Nodes {
		shells[strings.Replace(line, "NODE", node.Name, 1)] = "--user " + string(replica.Admin) + " " + node.Container
	}
	check(t, r.AddProgram(program, shellStandIn(shells)))
}

func TestKindUnderOtherProviders(t *testing.T) {
	t.Parallel()
	for _, provider := range []string{"podman", "nerdctl"} {
		t.Run(provider, func(t *testing.T) {
			p := emptyProject(t)
			p.write("kubeconfig", kindWithProvider(t, provider))
			p = p.with("KUBECONFIG=kubeconfig", "PATH="+p.path("bin")+":"+os.Getenv("PATH"))
			p.write("script", "#!/bin/sh\ntouch called\n"+shellStandIn(map[string]string{"exec --interactive -- " + worker() + " sh": worker()}))
			output(t, p.program("install", "-D", "script", "bin/"+provider))
			wantRoute(t, p.detect().Nodes[1].Route, "exec ("+provider+")")
			contract{user: p, flags: []string{"--via", "exec"}, nodes: []string{worker()}, start: pods(theLab.Cluster)}.verify(t)
			_, err := os.Stat(p.path("called"))
			check(t, err)
		})
	}
}

// kindWithProvider returns a kubeconfig in which the lab's nodes name another provider.
// A provider ID cannot be changed, so a proxy rewrites it.
func kindWithProvider(t *testing.T, provider string) string {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", theLab.Cluster.Kubeconfig)
	check(t, err)
	upstream, err := url.Parse(config.Host)
	check(t, err)
	transport, err := rest.TransportFor(config)
	check(t, err)
	return standInAPI(t, &httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(request *httputil.ProxyRequest) {
			request.SetURL(upstream)
			request.Out.Header = http.Header{"Accept": {"application/json"}}
		},
		ModifyResponse: func(response *http.Response) error {
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			body = bytes.ReplaceAll(body, []byte("kind://docker/"), []byte("kind://"+provider+"/"))
			response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), -1
			response.Header.Del("Content-Length")
			return err
		},
	})
}
