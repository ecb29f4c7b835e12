//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// newService is a project whose container prints its message and stays, unless the message starts with "fatal".
func newService(t *testing.T) *project {
	t.Helper()
	p := emptyProject(t)
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY message.txt /\n"+
		`CMD ["sh", "-c", "cat /message.txt; grep -q ^fatal /message.txt && exit 3; exec sleep 86400"]`+"\n")
	return p
}

// deploy makes a workload with one pod, named after its kind.
func (p *project) deploy(namespace, kind, policy string) {
	p.t.Helper()
	apply(p.t, theLab.Cluster, fmt.Sprintf(`
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s, namespace: %[3]s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %[4]s}
      terminationGracePeriodSeconds: 0
      automountServiceAccountToken: false
      containers:
        - name: main
          image: %[5]q
          imagePullPolicy: %[6]s
          readinessProbe: {exec: {command: [grep, -qv, ^fatal, /message.txt]}, periodSeconds: 1}
`, kind, strings.ToLower(kind), namespace, worker(), p.image(), policy))
}

// ship builds and loads a message.
func (p *project) ship(message string, flags ...string) outcome {
	p.t.Helper()
	p.say(message)
	return p.try(append([]string{"build", "--load", "--nodes", worker()}, flags...)...)
}

// livePods lists the names of the pods that are not on their way out.
func livePods(t *testing.T, cluster kubectler, namespace string) []string {
	t.Helper()
	return strings.Fields(kubectl(t, cluster, "-n", namespace, "get", "pods",
		`--output=go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}`))
}

// wantLivePodsToPrint does not wait for pods to be replaced: whatever said "ready" must have done that.
func wantLivePodsToPrint(t *testing.T, cluster kubectler, namespace string, count int, message string) {
	t.Helper()
	names := livePods(t, cluster, namespace)
	wantEqual(t, "the number of pods", len(names), count)
	for _, name := range names {
		var logs string
		eventually(t, func() (err error) {
			logs, err = process.Output(cluster.Kubectl(t.Context(), "-n", namespace, "logs", name))
			if err == nil && logs == "" {
				err = fmt.Errorf("pod %s has printed nothing", name)
			}
			return err
		})
		wantEqual(t, "the output of "+name, logs, message)
	}
}

func generations(t *testing.T, namespace string) string {
	t.Helper()
	return kubectl(t, theLab.Cluster, "-n", namespace, "get", "deployments,statefulsets,daemonsets",
		"--output=jsonpath={.items[*].metadata.generation}")
}

func TestRollout(t *testing.T) {
	t.Parallel()
	p, namespace := newService(t), newNamespace(t, "")
	p.ship("first", "--rollout", "-A").wantStatus(1, "no Deployment, StatefulSet or DaemonSet in any namespace")
	p.deploy(namespace, "Deployment", "Always")
	p.deploy(namespace, "StatefulSet", "Never")
	p.deploy(namespace, "DaemonSet", "IfNotPresent")
	load := []string{"load", "--nodes", worker(), "-n", namespace}
	p.refused("no-workload", "load", "--nodes", worker(), "--rollout").
		wantStatus(1, "namespace default", "-n or -A", namespace)

	said := p.ship("second", "--rollout", "-A").wantStatus(0).stdout
	for _, kind := range []string{"deployment", "statefulset", "daemonset"} {
		wantText(t, said, kind+"/"+namespace+"/"+kind+" is ready")
	}
	wantLivePodsToPrint(t, theLab.Cluster, namespace, 3, "second")

	before := generations(t, namespace)
	again := p.run(append(load, "--rollout")...)
	wantEqual(t, "the workloads left alone", strings.Count(again.stdout, "runs this image already"), 3)
	p.ship("fatal: no database", "-n", namespace).
		wantStatus(0, "deployment/"+namespace+"/deployment still names the older build")
	wantEqual(t, "the workloads' generations", generations(t, namespace), before)

	crashed := p.refused("rollout-failed", append(load, "--rollout", "--timeout=20s")...).
		wantStatus(1, "keeps crashing", `exited with status 3, after printing "fatal: no database"`)
	wantEqual(t, "the workloads whose last lines are shown", strings.Count(crashed.stderr, "| fatal: no database"), 3)

	// By itself a StatefulSet would wait on its broken pod for ever.
	p.ship("mended", "--rollout", "-n", namespace).wantStatus(0)
	wantLivePodsToPrint(t, theLab.Cluster, namespace, 3, "mended")
}

func TestRolloutByRestart(t *testing.T) {
	t.Parallel()
	p, namespace := newService(t), newNamespace(t, "")
	restart := []string{"--rollout=restart", "-n", namespace}
	p.ship("first").wantStatus(0)
	p.deploy(namespace, "Deployment", "IfNotPresent")
	kubectl(t, theLab.Cluster, "-n", namespace, "rollout", "status", "deployment/deployment", "--timeout=90s")
	wantText(t, p.ship("first", restart...).wantStatus(0).stdout, "runs this image already")

	p.ship("second", restart...).wantStatus(0)
	wantLivePodsToPrint(t, theLab.Cluster, namespace, 1, "second")
	named := kubectl(t, theLab.Cluster, "-n", namespace, "get", "deployment/deployment", "--output=jsonpath={..image}")
	wantEqual(t, "the image", named, p.image())
	p.ship("second", restart...).wantStatus(0)
	wantEqual(t, "the generation after one restart", generations(t, namespace), "2")

	// With this policy, a restarted pod would get the registry's image of that name.
	p.deploy(namespace, "Deployment", "Always")
	p.ship("third", restart...).wantStatus(0)
	wantLivePodsToPrint(t, theLab.Cluster, namespace, 1, "third")
}

func TestRolloutLeavesAnotherProgramOfTheRepository(t *testing.T) {
	t.Parallel()
	p, namespace := newService(t), newNamespace(t, "")
	p.write("devload.yaml", fmt.Sprintf("images: [{name: %q}, {name: '%s:worker'}]", p.image(), p.name))
	p.deploy(namespace, "Deployment", "Never")
	rollOut := []string{"--rollout", "-n", namespace}
	p.ship("worker", append(rollOut, p.name+":worker")...).wantStatus(1, "may be another program")
	emptyProject(t).reading(strings.NewReader(podNaming(p.name+":worker"))).
		refused("no-workload", append([]string{"load", "--nodes", worker(), "--from-manifests", "-"}, rollOut...)...)
	wantEqual(t, "the workload's generation", generations(t, namespace), "1")
}

func testRolloutGuard(t *testing.T, r *replica.Replica) {
	t.Helper()
	// A plain load would take this node, and refuse only its neighbour.
	p := loggedIn(t, r, r.Nodes[0], replica.Root)
	load := []string{"load", p.freshArchive(), "--rollout"}
	wantEqual(t, "the number of images loaded", len(p.refused("not-allowed", load...).report().Images), 0)
	// Choosing the near node does not make the cluster a near one.
	p.refused("not-allowed", append(load, "--nodes", r.Nodes[0].Name)...)
	p.refused("no-workload", append(load, "--nodes", r.Nodes[0].Name, "--allow-context", r.Context)...)
}
