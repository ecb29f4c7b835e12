//go:build integration

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
)

// synced is a Deployment whose container only sleeps, under `dev --sync`.
type synced struct {
	*project
	loop      *devLoop
	node      string
	container string // The node's.
	flags     []string
}

const syncedDockerfile = "FROM " + lab.BaseImage + `
COPY slow /slow
RUN sleep $(cat /slow) && mkdir -p /app/data && chown -R 1000 /app
COPY --chown=1000:1000 app /app
CMD ["sh", "-c", "trap exit TERM; sleep 9999 & wait"]
`

// startSynced takes more lines of the pod's spec, and more flags for dev.
func startSynced(p *project, node, podSpec string, flags ...string) *synced {
	p.t.Helper()
	p.write("Dockerfile", syncedDockerfile)
	p.write("slow", "0")
	p.write("app/page", "first")
	p.write("app/old/page", "old")
	p.write("../app.yaml", fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      nodeName: %s
      terminationGracePeriodSeconds: 0
      automountServiceAccountToken: false
      volumes: [{name: data, emptyDir: {}}]
      initContainers: [{name: before, image: %[2]q, command: ["true"]}]
      containers: [{name: main, image: %[2]q, volumeMounts: [{name: data, mountPath: /app/data}]}]
      %s
`, node, p.image(), podSpec))
	p.shell("kubectl apply -f ../app.yaml").wantStatus(0)
	s := &synced{project: p, node: node, container: node, flags: flags}
	s.startLoop()
	return s
}

func (s *synced) startLoop() {
	s.t.Helper()
	s.loop = s.dev(append([]string{"--sync", "--nodes", s.node}, s.flags...)...)
	s.loop.await(`  ready `)
	s.awaitOnePod()
}

const listApp = `cd /app && find . ! -path './data*' | sort | while read -r each; do ` +
	`stat -c '%N %a %u' "$each"; [ -L "$each" ] || [ -d "$each" ] || cat "$each"; done`

// wantAllOnLastSave compares the container, and a new container on the node, with the folder.
func (s *synced) wantAllOnLastSave() {
	s.t.Helper()
	inNewContainer := fmt.Sprintf(`$(command -v ctr || echo k3s ctr) -n k8s.io run --rm %s %s sh -c "$0"`,
		s.fullName(), unique("c"))
	reference := s.image() + "-reference"
	docker(s.t, "build", "--quiet", "--tag", reference, s.dir)
	want := docker(s.t, "run", "--rm", "--network=none", reference, "sh", "-c", listApp)
	for place, command := range map[string][]string{
		"the container": {"kubectl", "exec", "deployment/app", "-c", "main", "--", "sh", "-c", listApp},
		"the node":      {"docker", "exec", s.container, "sh", "-c", inNewContainer, listApp},
	} {
		eventually(s.t, func() error {
			got, err := process.Output(s.program(command[0], command[1:]...))
			if err == nil && got != want {
				err = fmt.Errorf("%s has\n%s\nwant\n%s\n%s", place, got, want, readFile(s.t, s.loop.log))
			}
			return err
		})
	}
}

func (s *synced) inContainer(script string, args ...string) string {
	s.t.Helper()
	words := append([]string{"exec", "deployment/app", "-c", "main", "--", "sh", "-c", script}, args...)
	return output(s.t, s.program("kubectl", words...))
}

// editEveryWay makes each kind of change, and expects no new container.
func (s *synced) editEveryWay() {
	s.t.Helper()
	before := s.containers()
	for _, script := range []string{
		"echo second >app/page",
		"mkdir -p ../new/deep; echo \"it's new\" >\"../new/deep/it's a page\"; " +
			"ln -s ../page ../new/link; mv ../new app/",
		"chmod 755 app/page; chmod 775 app/new",
		"mv app/old app/renamed",
		"mv app/new app/moved",
		"echo third >\"app/moved/deep/it's a page\"",
		"rm -r app/moved",
	} {
		s.shell(script).wantStatus(0)
		s.loop.await(`  synced \d+ files? into 1 container`)
		s.loop.await(`  ready `)
	}
	s.wantAllOnLastSave()
	wantEqual(s.t, "the containers", s.containers(), before)
}

// wantNoEscape has the container put a link to a folder of the node's where saved files go: first again and again
// during the syncs, and then once before one.
func (s *synced) wantNoEscape(onNode func(script string) string) {
	s.t.Helper()
	outside := "/var/" + unique("outside")
	onNode("mkdir " + outside + " && echo safe >" + outside + "/page")
	describe := "cd " + outside + " && cat * && stat -c '%n %a %u %Y' *"
	canary := onNode(describe)

	build := exec.CommandContext(s.t.Context(), "go", "build", "-o", s.path("../swap"), "./testdata/swap")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output(s.t, build)
	// containerd cuts the input off once no process holds the output, so the shell must outlive cat.
	s.shell(`kubectl exec -i deployment/app -c main -- sh -c 'cd /app/data; cat >swap; chmod +x swap' <../swap`).
		wantStatus(0)
	// overlayfs renames only a folder that the container has made.
	const start = `cd /app && rm -r renamed && mkdir renamed && ln -s "$0" spare && ` +
		`{ data/swap renamed spare 2>/dev/null & } | head -n 1`
	wantText(s.t, s.inContainer(start, outside), "the error <nil>")
	for save := range 3 {
		s.shell(fmt.Sprintf("echo escaped %d | tee app/renamed/page $(seq -f app/renamed/%%g 100)", save)).wantStatus(0)
		s.loop.await(`  ready `)
	}
	s.awaitOnePod()
	s.inContainer(`cd /app; kill $(pidof swap); sleep 0.1; rm -r renamed && ln -s "$0" renamed`, outside)
	s.saveByRename("app/renamed/page", "escaped")
	s.loop.await(`  ready `)
	wantEqual(s.t, "the node's files", onNode(describe), canary)
	onNode("rm -r " + outside)
}

// wantHardLinksKept gives a saved file a second name, first with no watcher in the container, and then with one.
func (s *synced) wantHardLinksKept() {
	s.t.Helper()
	s.awaitOnePod()
	old := s.inContainer("ln /app/page /app/other && cat /app/other")
	s.saveByRename("app/page", "replaced")
	s.loop.await(`  synced 1 file into 1 container`)
	s.loop.await(`  ready `)
	wantEqual(s.t, "the two names", s.inContainer("cat /app/page; echo; cat /app/other"), "replaced\n"+old)

	s.inContainer("ln -f /app/page /app/other; " + startWatcher)
	s.saveByRename("app/page", "watched")
	s.loop.await(`is rolled out, since it cannot be synced: .*watch.* would miss`)
	s.loop.await(`  ready `)
	s.awaitOnePod()
}

const startWatcher = `sh -c 'sleep 999; true' --watch >/dev/null 2>&1 &`

func TestSyncThroughTheRuntime(t *testing.T) {
	t.Parallel()
	s := startSynced(emptyProject(t).inNamespace(newNamespace(t, "")), worker(), "securityContext: {runAsUser: 1000}")
	s.editEveryWay()
	if said := readFile(t, s.loop.log); strings.Contains(said, "its own tar") {
		t.Errorf("the node's perl was not enough:\n%s", said)
	}
	s.wantHardLinksKept()
	s.write("app/data/hidden", "hidden")
	s.loop.await(`container main does not see /app/data/hidden, since the volume data hides it`)
	s.loop.await(`  ready `)
	s.wantNoEscape(func(script string) string { return onNode(t, worker(), script) })
	s.loop.interrupt()
}

// testSyncWithCtr is for a node that has only ctr and a shell.
func testSyncWithCtr(t *testing.T, r *replica.Replica) {
	t.Helper()
	namespace := unique("test")
	kubectl(t, r, "create", "namespace", namespace)
	p := beside(t, r).reconfigured(r, "set-context", "--current", "--namespace", namespace)
	s := startSynced(p, r.Nodes[0].Name, "")
	s.container = r.Nodes[0].Container
	s.editEveryWay()
	if said := readFile(t, s.loop.log); strings.Contains(said, "its own tar") {
		t.Errorf("the node's shell was not enough:\n%s", said)
	}
	s.wantNoEscape(func(script string) string { return asRoot(t, r.Nodes[0], script) })
	s.loop.interrupt()
}

func TestSyncEndsOnTheLastSave(t *testing.T) {
	t.Parallel()
	class := unique("class")
	apply(t, theLab.Cluster,
		"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: "+class+"}, handler: runc}")
	s := startSynced(emptyProject(t).inNamespace(newNamespace(t, "")), worker(), "runtimeClassName: "+class)
	burst := func(name string, midway func()) {
		for save := range 30 {
			s.saveByRename("app/page", fmt.Sprint(name, save))
			s.saveByRename(fmt.Sprint("app/", name, save%3), "more")
			if save == 15 {
				midway()
			}
			time.Sleep(time.Duration(save%6) * 25 * time.Millisecond)
		}
	}
	t.Log("A burst of saves.")
	before := s.containers()
	burst("burst", func() { check(t, os.Remove(s.path("app/old/page"))) })
	s.wantAllOnLastSave()
	wantEqual(t, "the containers", s.containers(), before)

	if said := readFile(t, s.loop.log); strings.Contains(said, "its own tar") {
		t.Errorf("a RuntimeClass that chooses runc should need no tar:\n%s", said)
	}

	t.Log("A container that restarts amid them.")
	// The container's end may kill the command before it has exited.
	const stop = "kubectl exec deployment/app -c main -- sh -c 'kill 1' || [ $? = 137 ]"
	burst("restart", func() { s.shell(stop).wantStatus(0) })
	s.wantAllOnLastSave()

	t.Log("A save during a whole build.")
	s.saveByRename("slow", "2")
	s.loop.await(`gets a whole build: slow is copied before the RUN on line 3$`)
	time.Sleep(time.Second)
	s.saveByRename("app/page", "during the build")
	s.wantAllOnLastSave()

	t.Log("A killed dev, after which the files are again those that the container started with.")
	s.awaitOnePod()
	s.loop.seen = len(readFile(t, s.loop.log))
	s.saveByRename("app/extra", "extra")
	s.loop.await(`  synced `)
	check(t, s.loop.cmd.Process.Kill())
	check(t, os.Remove(s.path("app/extra")))
	s.startLoop()
	s.wantAllOnLastSave()
	s.loop.interrupt()
}
