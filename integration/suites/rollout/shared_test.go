//go:build integration

package rollout

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/process"
)

// In these tests devload shares the cluster: with its users' rollbacks, with Flux, and with other namespaces.

// saveAndAwait returns once a pod runs the message.
func (s deployed) saveAndAwait(d *harness.DevLoop, message string) {
	s.T.Helper()
	s.SaveByRename("message.txt", message+"\n")
	d.AwaitAll(`  ready \S+  total `, `\| `+message+`$`)
}

func TestRolloutUndoAfterDev(t *testing.T) {
	harness.Slow(t)
	s := newDeployed(t)
	s.add(workload{kind: "Deployment", spec: "revisionHistoryLimit: 2,"})
	d := s.Dev("--nodes", harness.Worker())
	d.Await(`  ready \S+  total `)
	for _, message := range []string{"second", "third", "fourth"} {
		s.saveAndAwait(d, message)
	}
	d.Interrupt()
	harness.Eventually(t, func() error { // The first build's ReplicaSet, and its pod, take a moment to go.
		s.Run("prune", s.Name, "--nodes", harness.Worker())
		listed := harness.Decode[struct{ Images []any }](s.Run("images", s.Name, "--nodes", harness.Worker(),
			"-o", "json"))
		if len(listed.Images) > 3 {
			return fmt.Errorf("the node has %d builds", len(listed.Images))
		}
		return nil
	})
	s.kubectl("rollout", "undo", "deployment/app")
	s.kubectl("rollout", "status", "deployment/app", "--timeout=60s")
	s.wantPodToPrint("third")

	harness.WantText(t, s.Run("prune", s.Name, "--all", "--nodes", harness.Worker()).Stdout, "Removed 0 builds",
		"Kept "+s.Name)
	harness.WantText(t, harness.Docker(t, "images", s.Name), s.Name)
	s.kubectl("delete", "deployment/app", "--cascade=foreground")
	harness.WantText(t, s.Run("prune", s.Name, "--all", "--nodes", harness.Worker()).Stdout,
		"Removed 3 builds", "Freed ")
	harness.WantEqual(t, "whether the node has a name of it",
		strings.Contains(harness.OnNode(t, harness.Worker(), "ctr -n k8s.io images ls --quiet"), s.Name), false)
	harness.WantEqual(t, "the engine's images of it", harness.Docker(t, "images", "--quiet", s.Name), "")
}

// Flux applies as its kustomize-controller does: on the server's side, with force, and after each interval.
func TestFluxLeavesARolloutAlone(t *testing.T) {
	harness.Slow(t)
	s := newDeployed(t)
	const labels = "labels: {kustomize.toolkit.fluxcd.io/name: shop, kustomize.toolkit.fluxcd.io/namespace: flux},"
	reconcile := func(containers string) (generation string) {
		inGit := workload{kind: "Deployment", metadata: labels, containers: containers}
		s.Write("../app.yaml", "---\n"+s.manifest(inGit))
		s.Shell("kubectl apply --server-side --force-conflicts --field-manager=kustomize-controller -f ../app.yaml").
			WantStatus(0)
		return generations(t, s.namespace)
	}
	reconcile("")
	s.ship("second", "--rollout").WantStatus(0)
	harness.WantEqual(t, "the generation after Flux's turn", generations(t, s.namespace), reconcile(""))
	s.wantPodToPrint("second")

	reconcile(fmt.Sprintf("{name: main, image: %q, imagePullPolicy: Always}", s.Image()))
	s.ship("third", "--rollout").
		WantStatus(1, "Flux's Kustomization shop would set the pull policy", "flux suspend")

	t.Log("the same policy, but as the server's default for the tag latest")
	s.kubectl("delete", "deployment/app", "--cascade=foreground")
	latest := fmt.Sprintf("{name: main, image: %q}", s.Name)
	reconcile(latest)
	s.ship("fourth", "--rollout", "--tag", "latest").WantStatus(0)
	harness.WantEqual(t, "the generation after Flux's turn", generations(t, s.namespace), reconcile(latest))
	s.wantPodToPrint("fourth")
}

func TestAsTheAdminOfANamespace(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "Deployment"}, 1)
	s.kubectl("create", "rolebinding", "admin", "--clusterrole=admin", "--serviceaccount="+s.namespace+":default")
	// No name in this kubeconfig hints at the cluster.
	s.Shell(fmt.Sprintf(`set -e
kubectl config set-credentials admin --token %s
kubectl config set-context --current --user admin
sed -i s/%s/elsewhere/ "$KUBECONFIG"`, s.kubectl("create", "token", "default"), harness.Lab.Cluster.Context)).
		WantStatus(0)
	harness.Eventually(t, func() error { return process.Run(s.Program("kubectl", "get", "deployments")) })
	s.Shell("kubectl get nodes").WantStatus(1, "forbidden")

	harness.WantEqual(t, "the warnings", s.ship("second", "--rollout").WantStatus(0).Stderr, "")
	s.wantPodToPrint("second")
	d := s.Dev("--nodes", harness.Worker())
	d.AwaitAll(`  ready \S+  total `, `older builds are not pruned`)
	s.saveAndAwait(d, "third")
	d.Interrupt()
	harness.WantEqual(t, "the warnings of dev",
		strings.Count(harness.ReadFile(t, d.Log), "older builds are not pruned"), 1)
	harness.WantText(t, s.Run("images", s.Name, "--nodes", harness.Worker()).Stdout, s.Image())

	t.Log("another cluster, which only has the name of the local one")
	forbidden := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	other := s.Behind(forbidden)
	other.Shell("kubectl config rename-context $(kubectl config current-context) " + harness.Lab.Cluster.Context)
	other.Try("load", s.Image()).WantStatus(1, "may not list nodes", "has its CA")
}

func TestDevSearchesManyCustomKindsSeldom(t *testing.T) {
	harness.Slow(t)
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
	mux.Handle("/", harness.APIProxy(t, harness.Lab.Cluster.Kubeconfig))
	d := s.Behind(mux).Dev("--nodes", harness.Worker(), "-n", s.namespace)
	d.Await(`  total `)
	for round := range 6 {
		s.SaveByRename("message.txt", fmt.Sprintln("round", round))
		d.Await(`  total `)
	}
	d.Interrupt()
	harness.WantEqual(t, "the number of searches", searches.Load(), 1)
}

// The route kind has the store that runs ctr.
func TestPruneMeasuresAlikeThroughTheAPIAndCtr(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	const size = 1 << 20
	p := harness.NewProject(t, "first")
	p.DependOn(size)
	for _, message := range []string{"first", harness.Noise(size), "last"} {
		p.Say(message)
		p.Run("build", "--load", "--nodes", harness.Worker())
	}
	freed := func(flags ...string) int {
		args := append([]string{"prune", p.Name, "--nodes", harness.Worker(), "-o", "json"}, flags...)
		return harness.Decode[struct{ NodeBytesFreed int }](p.Run(args...)).NodeBytesFreed
	}
	byAPI, byCtr := freed("--dry-run"), freed("--via=kind")
	if byAPI < size || byAPI > 2*size+size/4 || max(byAPI-byCtr, byCtr-byAPI) > size/100 {
		t.Errorf("the API counts %d bytes and ctr %d, for a layer of %d beside a shared one", byAPI, byCtr, size)
	}

	t.Log("in the engine, another project has the large layer too")
	other := harness.NewProject(t, "other")
	other.Write("dependencies", harness.ReadFile(t, p.Path("dependencies")))
	other.Run("build")
	for _, each := range []struct {
		project     *harness.Project
		least, most int
	}{{p, 1, size / 4}, {other, size, 3 * size}} {
		printed := each.project.Run("prune", each.project.Name, "--all", "--nodes", harness.Worker(), "-o", "json")
		got := harness.Decode[struct{ EngineBytesFreed int }](printed).EngineBytesFreed
		if got < each.least || got > each.most {
			t.Errorf("the engine has freed %d bytes, want %d to %d", got, each.least, each.most)
		}
	}
}

func TestRolloutOfABarePodWhoseInitContainerStaysOld(t *testing.T) {
	harness.Slow(t)
	s := newDeployed(t)
	s.start(workload{
		kind: "Pod", pod: fmt.Sprintf("initContainers: [{name: init, image: %q, command: ['true']}],", s.Image()),
	}, 1)
	s.ship("second", "--rollout").WantStatus(1, "its init container init keeps the image that it started with")
	s.wantPodToPrint("second")
}
