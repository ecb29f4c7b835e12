//go:build linux

package harness

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// getPods leaves out the helper of the pod route.
const getPods = "kubectl get pods --selector='!app.kubernetes.io/component' "

// Containers lists the IDs of the containers in the project's namespace.
func (p *Project) Containers() string {
	p.T.Helper()
	return p.Shell(getPods + "--output=jsonpath={..containerStatuses[*].containerID}").WantStatus(0).Stdout
}

// AwaitOnePod waits until the pods that a rollout has replaced are gone.
func (p *Project) AwaitOnePod() {
	p.T.Helper()
	Eventually(p.T, func() error {
		if all := p.Shell(getPods + "--output=name").Stdout; len(strings.Fields(all)) != 1 {
			return fmt.Errorf("the pods are %s", all)
		}
		return nil
	})
}

// Synced is a Deployment whose container only sleeps, under `dev --sync`.
type Synced struct {
	*Project
	Loop      *DevLoop
	node      string
	Container string // The node's.
	flags     []string
}

const syncedDockerfile = "FROM " + lab.BaseImage + `
COPY slow /slow
RUN sleep $(cat /slow) && mkdir -p /app/data && chown -R 1000 /app
COPY --chown=1000:1000 app /app
CMD ["sh", "-c", "trap exit TERM; sleep 9999 & wait"]
`

// StartSynced takes more lines of the pod's spec, and more flags for dev.
func StartSynced(p *Project, node, podSpec string, flags ...string) *Synced {
	p.T.Helper()
	return StartSyncedWith(p, syncedDockerfile, node, podSpec, flags...)
}

// StartSyncedWith takes a Dockerfile that puts the folder app at /app.
func StartSyncedWith(p *Project, dockerfile, node, podSpec string, flags ...string) *Synced {
	p.T.Helper()
	p.Write("Dockerfile", dockerfile)
	p.Write("slow", "0")
	p.Write("app/page", "first")
	p.Write("app/old/page", "old")
	p.Write("../app.yaml", fmt.Sprintf(`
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
`, node, p.Image(), podSpec))
	p.Shell("kubectl apply -f ../app.yaml").WantStatus(0)
	s := &Synced{Project: p, node: node, Container: node, flags: flags}
	s.StartLoop()
	return s
}

// StartLoop starts `devload dev --sync`, and waits for its first rollout.
func (s *Synced) StartLoop() {
	s.T.Helper()
	s.Loop = s.Dev(append([]string{"--sync", "--nodes", s.node}, s.flags...)...)
	s.Loop.Await(`  ready `)
	s.AwaitOnePod()
}

const listApp = `cd /app && find . ! -path './data*' | sort | while read -r each; do ` +
	`stat -c '%N %a %u' "$each"; [ -L "$each" ] || [ -d "$each" ] || cat "$each"; done`

// WantAllOnLastSave compares the container, and a new container on the node, with the folder.
func (s *Synced) WantAllOnLastSave() {
	s.T.Helper()
	inNewContainer := fmt.Sprintf(`$(command -v ctr || echo k3s ctr) -n k8s.io run --rm %s %s sh -c "$0"`,
		s.FullName(), Unique("c"))
	reference := s.Image() + "-reference"
	Docker(s.T, "build", "--quiet", "--tag", reference, s.Dir)
	want := Docker(s.T, "run", "--rm", "--network=none", reference, "sh", "-c", listApp)
	for place, command := range map[string][]string{
		"the container": {"kubectl", "exec", "deployment/app", "-c", "main", "--", "sh", "-c", listApp},
		"the node":      {"docker", "exec", s.Container, "sh", "-c", inNewContainer, listApp},
	} {
		Eventually(s.T, func() error {
			got, err := process.Output(s.Program(command[0], command[1:]...))
			if err == nil && got != want {
				err = fmt.Errorf("%s has\n%s\nwant\n%s\n%s", place, got, want, ReadFile(s.T, s.Loop.Log))
			}
			return err
		})
	}
}

// InContainer runs a script in the Deployment's container.
func (s *Synced) InContainer(script string, args ...string) string {
	s.T.Helper()
	words := append([]string{"exec", "deployment/app", "-c", "main", "--", "sh", "-c", script}, args...)
	return Output(s.T, s.Program("kubectl", words...))
}

// EditEveryWay makes each kind of change, and expects no new container.
func (s *Synced) EditEveryWay() {
	s.T.Helper()
	before := s.Containers()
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
		s.Shell(script).WantStatus(0)
		s.Loop.Await(`  synced \d+ files? into 1 container`)
		s.Loop.Await(`  ready `)
	}
	s.WantAllOnLastSave()
	WantEqual(s.T, "the containers", s.Containers(), before)
}

// WantNoEscape has the container put a link to a folder of the node's where saved files go: first again and again
// during the syncs, and then once before one.
func (s *Synced) WantNoEscape(onNode func(script string) string) {
	s.T.Helper()
	outside := "/var/" + Unique("outside")
	onNode("mkdir " + outside + " && echo safe >" + outside + "/page")
	describe := "cd " + outside + " && cat * && stat -c '%n %a %u %Y' *"
	canary := onNode(describe)

	source := InCheckout("integration/harness/testdata/swap")
	build := exec.CommandContext(s.T.Context(), "go", "build", "-o", s.Path("../swap"), source)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	Output(s.T, build)
	// containerd cuts the input off once no process holds the output, so the shell must outlive cat.
	s.Shell(`kubectl exec -i deployment/app -c main -- sh -c 'cd /app/data; cat >swap; chmod +x swap' <../swap`).
		WantStatus(0)
	// overlayfs renames only a folder that the container has made.
	const start = `cd /app && rm -r renamed && mkdir renamed && ln -s "$0" spare && ` +
		`{ data/swap renamed spare 2>/dev/null & } | head -n 1`
	WantText(s.T, s.InContainer(start, outside), "the error <nil>")
	for save := range 3 {
		s.Shell(fmt.Sprintf("echo escaped %d | tee app/renamed/page $(seq -f app/renamed/%%g 100)", save)).WantStatus(0)
		s.Loop.Await(`  ready `)
	}
	s.AwaitOnePod()
	s.InContainer(`cd /app; kill $(pidof swap); sleep 0.1; rm -r renamed && ln -s "$0" renamed`, outside)
	s.SaveByRename("app/renamed/page", "escaped")
	s.Loop.Await(`  ready `)
	WantEqual(s.T, "the node's files", onNode(describe), canary)
	onNode("rm -r " + outside)
}
