//go:build integration

package load

import (
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestKubeconfigOfARestrictedUser(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t)
	harness.Apply(t, harness.Lab.Cluster, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: "+p.Name+"}}")
	p.Write("kubeconfig", harness.ReadFile(t, harness.Lab.Cluster.Kubeconfig))
	p = p.With("KUBECONFIG=" + p.Path("missing") + ":" + p.Path("kubeconfig"))
	configure := func(args ...string) {
		harness.Output(t, p.Program("kubectl", append([]string{"--kubeconfig=kubeconfig", "config"}, args...)...))
	}
	configure("set-credentials", "restricted", "--token",
		harness.Kubectl(t, harness.Lab.Cluster, "create", "token", p.Name))
	configure("set-context", "restricted", "--user=restricted", "--cluster", harness.Lab.Cluster.Context)
	configure("unset", "current-context")
	load := func(flags ...string) harness.Outcome {
		return p.Try(append([]string{"load", p.FreshArchive(), "--nodes", harness.Worker(), "-o", "json"}, flags...)...)
	}

	load().WantStatus(2, "no current context", "--context", "kind-lab, restricted")
	load("--context=restricted").WantStatus(0).Report().Want(t, "loaded", 1)
	load("--context=restricted", "--node-engine=unix://"+p.Path("no.sock")).
		WantStatus(1, `"restricted" may not list nodes`, "--cluster kind/lab")
	load("--cluster=kind/lab").WantStatus(0).Report().Want(t, "loaded", 1)
}
