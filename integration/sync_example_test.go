//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"
)

// makeNodeImage gives the engine the example's base: the real Node with its libraries, and no shell.
func makeNodeImage(t *testing.T) {
	t.Helper()
	p := emptyProject(t)
	p.write("Dockerfile", "FROM scratch\nCOPY root /\n")
	p.shell(`node=$(readlink -f "$(command -v node)"); mkdir -p root/usr/local/bin
		for file in "$node" $(ldd "$node" | grep -o '/[^ ]*'); do install -D "$file" "root/$(realpath -s "$file")"; done
		ln -s "$node" root/usr/local/bin/node; docker build --quiet --tag node:24-slim .`).wantStatus(0)
}

// getPods leaves out the helper of the pod route.
const getPods = "kubectl get pods --selector='!app.kubernetes.io/component' "

func (p *project) containers() string {
	p.t.Helper()
	return p.shell(getPods + "--output=jsonpath={..containerStatuses[*].containerID}").wantStatus(0).stdout
}

func awaitPage(t *testing.T, port, wanted string) {
	t.Helper()
	eventually(t, func() error {
		page, err := fetchPage(t.Context(), port)
		if err == nil && page != wanted {
			err = fmt.Errorf("the page is %q, want %q", page, wanted)
		}
		return err
	})
}

// awaitOnePod waits until the pods that a rollout has replaced are gone.
func (p *project) awaitOnePod() {
	p.t.Helper()
	eventually(p.t, func() error {
		if all := p.shell(getPods + "--output=name").stdout; len(strings.Fields(all)) != 1 {
			return fmt.Errorf("the pods are %s", all)
		}
		return nil
	})
}

func TestLiveSyncExample(t *testing.T) {
	t.Parallel()
	makeNodeImage(t)
	p, port := exampleProject(t, "live-sync").inNamespace(newNamespace(t, "")), freePort(t)
	p.write("devload.yaml", strings.Replace(readFile(t, p.path("devload.yaml")), "8080", port, 1))
	p.write("deployment.yaml", readFile(t, p.path("deployment.yaml"))+"      nodeName: "+worker()+"\n")
	p.shell("kubectl apply -f deployment.yaml").wantStatus(0)
	d := p.dev("--nodes", worker())
	d.await(`  ready `)
	awaitPage(t, port, "Hello")
	p.awaitOnePod()
	before := p.containers()
	p.shell("kubectl exec deployment/live -- sh -c true").wantStatus(1, `"sh"`)

	var greeting string
	for save := range 4 {
		greeting = fmt.Sprint("Save ", save)
		p.saveByRename("src/greeting.js", fmt.Sprintf("exports.greeting = %q;\n", greeting))
		d.await(`^live:dev  synced 1 file into 1 container  `)
		awaitPage(t, port, greeting)
		d.await(`  ready `)
	}
	wantEqual(t, "the container", p.containers(), before)
	d.interrupt()
	for _, command := range [][]string{{"doctor"}, {"load", "--nodes", worker()}} {
		said := p.try(command...)
		text := said.stdout + said.stderr
		isStale := strings.Contains(text, "another build of live") || strings.Contains(text, "old build")
		if isStale || said.status > 1 {
			t.Errorf("%s does not run, or calls the synced container stale:\n%s", command[0], text)
		}
	}

	p.shell("kubectl delete pods --all; kubectl rollout status deployment/live").wantStatus(0)
	const ask = `kubectl exec deployment/live -- node -e ` +
		`'fetch("http://127.0.0.1:3000").then(r => r.text()).then(console.log)'`
	eventually(t, func() error {
		if got := p.shell(ask); strings.TrimSpace(got.stdout) != greeting {
			return fmt.Errorf("the new pod says %s%s", got.stdout, got.stderr)
		}
		return nil
	})
}
