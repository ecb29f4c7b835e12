//go:build integration

package integration

import "testing"

func TestKubeconfigOfARestrictedUser(t *testing.T) {
	t.Parallel()
	p := emptyProject(t)
	apply(t, theLab.Cluster, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: "+p.name+"}}")
	p.write("kubeconfig", readFile(t, theLab.Cluster.Kubeconfig))
	p = p.with("KUBECONFIG=" + p.path("missing") + ":" + p.path("kubeconfig"))
	configure := func(args ...string) {
		output(t, p.program("kubectl", append([]string{"--kubeconfig=kubeconfig", "config"}, args...)...))
	}
	configure("set-credentials", "restricted", "--token", kubectl(t, theLab.Cluster, "create", "token", p.name))
	configure("set-context", "restricted", "--user=restricted", "--cluster", theLab.Cluster.Context)
	configure("unset", "current-context")
	load := func(flags ...string) outcome {
		return p.try(append([]string{"load", p.freshArchive(), "--nodes", worker(), "-o", "json"}, flags...)...)
	}

	load().wantStatus(2, "no current context", "--context", "kind-lab, restricted")
	load("--context=restricted").wantStatus(0).report().want(t, "loaded", 1)
	load("--context=restricted", "--node-engine=unix://"+p.path("no.sock")).
		wantStatus(1, `"restricted" may not list nodes`, "--cluster kind/lab")
	load("--cluster=kind/lab").wantStatus(0).report().want(t, "loaded", 1)
}
