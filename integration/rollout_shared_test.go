//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/devload/devload/integration/lab/process"
)

// In these tests devload shares the cluster: with its users' rollbacks, with Flux, and with other namespaces.

// saveAndAwait returns once a pod runs the message.
func (s deployed) saveAndAwait(d *devLoop, message string) {
	s.t.Helper()
	s.saveByRename("message.txt", message+"\n")
	d.awaitAll(`  ready \S+  total `, `\| `+message+`$`)
}

func TestRolloutUndoAfterDev(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "Deployment", spec: "revisionHistoryLimit: 2,"})
	d := s.dev("--nodes", worker())
	d.await(`  ready \S+  total `)
	for _, message := range []string{"second", "third", "fourth"} {
		s.saveAndAwait(d, message)
	}
	d.interrupt()
	eventually(t, func() error { // The first build's ReplicaSet, and its pod, take a moment to go.
		s.run("prune", s.name, "--nodes", worker())
		listed := decode[struct{ Images []any }](s.run("images", s.name, "--nodes", worker(), "-o", "json"))
		if len(listed.Images) > 3 {
			return fmt.Errorf("the node has %d builds", len(listed.Images))
		}
		return nil
	})
	s.kubectl("rollout", "undo", "deployment/app")
	s.kubectl("rollout", "status", "deployment/app", "--timeout=60s")
	s.wantPodToPrint("third")

	wantText(t, s.run("prune", s.name, "--all", "--nodes", worker()).stdout, "Removed 0 builds", "Kept "+s.name)
	wantText(t, docker(t, "images", s.name), s.name)
	s.kubectl("delete", "deployment/app", "--cascade=foreground")
	wantText(t, s.run("prune", s.name, "--all", "--nodes", worker()).stdout, "Removed 3 builds", "Freed ")
	wantEqual(t, "whether the node has a name of it",
		strings.Contains(onNode(t, worker(), "ctr -n k8s.io images ls --quiet"), s.name), false)
	wantEqual(t, "the engine's images of it", docker(t, "images", "--quiet", s.name), "")
}

// Flux applies as its kustomize-controller does: on the server's side, with force, and after each interval.
func TestFluxLeavesARolloutAlone(t *testing.T) {
	s := newDeployed(t)
	const labels = "labels: {kustomize.toolkit.fluxcd.io/name: shop, kustomize.toolkit.fluxcd.io/namespace: flux},"
	reconcile := func(containers string) (generation string) {
		inGit := workload{kind: "Deployment", metadata: labels, containers: containers}
		s.write("../app.yaml", "---\n"+s.manifest(inGit))
		s.shell("kubectl apply --server-side --force-conflicts --field-manager=kustomize-controller -f ../app.yaml").
			wantStatus(0)
		return generations(t, s.namespace)
	}
	reconcile("")
	s.ship("second", "--rollout").wantStatus(0)
	wantEqual(t, "the generation after Flux's turn", generations(t, s.namespace), reconcile(""))
	s.wantPodToPrint("second")

	reconcile(fmt.Sprintf("{name: main, image: %q, imagePullPolicy: Always}", s.image()))
	s.ship("third", "--rollout").wantStatus(1, "Flux's Kustomization shop would set the pull policy", "flux suspend")

	t.Log("the same policy, but as the server's default for the tag latest")
	s.kubectl("delete", "deployment/app", "--cascade=foreground")
	latest := fmt.Sprintf("{name: main, image: %q}", s.name)
	reconcile(latest)
	s.ship("fourth", "--rollout", "--tag", "latest").wantStatus(0)
	wantEqual(t, "the generation after Flux's turn", generations(t, s.namespace), reconcile(latest))
	s.wantPodToPrint("fourth")
}

func TestAsTheAdminOfANamespace(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "Deployment"}, 1)
	s.kubectl("create", "rolebinding", "admin", "--clusterrole=admin", "--serviceaccount="+s.namespace+":default")
	// No name in this kubeconfig hints at the cluster.
	s.shell(fmt.Sprintf(`set -e
kubectl config set-credentials admin --token %s
kubectl config set-context --current --user admin
sed -i s/%s/elsewhere/ "$KUBECONFIG"`, s.kubectl("create", "token", "default"), theLab.Cluster.Context)).wantStatus(0)
	eventually(t, func() error { return process.Run(s.program("kubectl", "get", "deployments")) })
	s.shell("kubectl get nodes").wantStatus(1, "forbidden")

	wantEqual(t, "the warnings", s.ship("second", "--rollout").wantStatus(0).stderr, "")
	s.wantPodToPrint("second")
	d := s.dev("--nodes", worker())
	d.awaitAll(`  ready \S+  total `, `older builds are not pruned`)
	s.saveAndAwait(d, "third")
	d.interrupt()
	wantEqual(t, "the warnings of dev", strings.Count(readFile(t, d.log), "older builds are not pruned"), 1)
	wantText(t, s.run("images", s.name, "--nodes", worker()).stdout, s.image())

	t.Log("another cluster, which only has the name of the local one")
	forbidden := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	other := s.behind(forbidden)
	other.shell("kubectl config rename-context $(kubectl config current-context) " + theLab.Cluster.Context)
	other.try("load", s.image()).wantStatus(1, "may not list nodes", "has its CA")
}

func TestDevSearchesManyCustomKindsSeldom(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "Deployment", spec: "replicas: 0, revisionHistoryLimit: 0,"})
	var kinds []string
	for i := range 1000 {
		kinds = append(kinds, fmt.Sprintf(`{"name": "kind%d", "verbs": ["list", "watch"]}`, i))
	}
	var searches atomic.Int32
	mux := http.NewServeMux()
	answer := func(pattern, text string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
	}
	answer("/apis", `{"groups": [{"name": "many.test", "versions": [{"groupVersion": "many.test/v1"}]}]}`)
	answer("/apis/many.test/v1", `{"resources": [`+strings.Join(kinds, ",")+`]}`)
	answer("/apis/many.test/v1/{kind}", "{}")
	mux.HandleFunc("/apis/many.test/v1/kind0", func(w http.ResponseWriter, _ *http.Request) {
		searches.Add(1)
		fmt.Fprint(w, "{}")
	})
	mux.Handle("/", apiProxy(t, theLab.Cluster.Kubeconfig))
	d := s.behind(mux).dev("--nodes", worker(), "-n", s.namespace)
	d.await(`  total `)
	for round := range 6 {
		s.saveByRename("message.txt", fmt.Sprintln("round", round))
		d.await(`  total `)
	}
	d.interrupt()
	wantEqual(t, "the number of searches", searches.Load(), 1)
}

// The route kind has the store that runs ctr.
func TestPruneMeasuresAlikeThroughTheAPIAndCtr(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	p := newProject(t, "first")
	p.dependOn(size)
	for _, message := range []string{"first", noise(size), "last"} {
		p.say(message)
		p.run("build", "--load", "--nodes", worker())
	}
	freed := func(flags ...string) int {
		args := append([]string{"prune", p.name, "--nodes", worker(), "-o", "json"}, flags...)
		return decode[struct{ NodeBytesFreed int }](p.run(args...)).NodeBytesFreed
	}
	byAPI, byCtr := freed("--dry-run"), freed("--via=kind")
	if byAPI < size || byAPI > 2*size+size/4 || max(byAPI-byCtr, byCtr-byAPI) > size/100 {
		t.Errorf("the API counts %d bytes and ctr %d, for a layer of %d beside a shared one", byAPI, byCtr, size)
	}

	t.Log("in the engine, another project has the large layer too")
	other := newProject(t, "other")
	other.write("dependencies", readFile(t, p.path("dependencies")))
	other.run("build")
	for _, each := range []struct {
		project     *project
		least, most int
	}{{p, 1, size / 4}, {other, size, 3 * size}} {
		printed := each.project.run("prune", each.project.name, "--all", "--nodes", worker(), "-o", "json")
		got := decode[struct{ EngineBytesFreed int }](printed).EngineBytesFreed
		if got < each.least || got > each.most {
			t.Errorf("the engine has freed %d bytes, want %d to %d", got, each.least, each.most)
		}
	}
}

func TestRolloutOfABarePodWhoseInitContainerStaysOld(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{
		kind: "Pod", pod: fmt.Sprintf("initContainers: [{name: init, image: %q, command: ['true']}],", s.image()),
	}, 1)
	s.ship("second", "--rollout").wantStatus(1, "its init container init keeps the image that it started with")
	s.wantPodToPrint("second")
}
