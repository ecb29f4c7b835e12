//go:build integration

package dev

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
)

// makeNodeImage gives the engine the example's base: the real Node with its libraries, and no shell.
func makeNodeImage(t *testing.T) {
	t.Helper()
	p := harness.EmptyProject(t)
	p.Write("Dockerfile", "FROM scratch\nCOPY root /\n")
	p.Shell(`node=$(readlink -f "$(command -v node)"); mkdir -p root/usr/local/bin
		for file in "$node" $(ldd "$node" | grep -o '/[^ ]*'); do install -D "$file" "root/$(realpath -s "$file")"; done
		ln -s "$node" root/usr/local/bin/node; docker build --quiet --tag node:24-slim .`).WantStatus(0)
}

func awaitPage(t *testing.T, port, wanted string) {
	t.Helper()
	harness.Eventually(t, func() error {
		page, err := fetchPage(t.Context(), port)
		if err == nil && page != wanted {
			err = fmt.Errorf("the page is %q, want %q", page, wanted)
		}
		return err
	})
}

func TestLiveSyncExample(t *testing.T) {
	harness.Parallel(t)
	makeNodeImage(t)
	p, port := harness.ExampleProject(t, "live-sync").InNamespace(harness.NewNamespace(t, "")), freePort(t)
	p.Write("devload.yaml", strings.Replace(harness.ReadFile(t, p.Path("devload.yaml")), "8080", port, 1))
	p.Write("deployment.yaml", harness.ReadFile(t, p.Path("deployment.yaml"))+"      nodeName: "+harness.Worker()+"\n")
	p.Shell("kubectl apply -f deployment.yaml").WantStatus(0)
	d := p.Dev("--nodes", harness.Worker())
	d.Await(`  ready `)
	awaitPage(t, port, "Hello")
	p.AwaitOnePod()
	before := p.Containers()
	p.Shell("kubectl exec deployment/live -- sh -c true").WantStatus(1, `"sh"`)

	var greeting string
	for save := range 4 {
		greeting = fmt.Sprint("Save ", save)
		p.SaveByRename("src/greeting.js", fmt.Sprintf("exports.greeting = %q;\n", greeting))
		d.Await(`^live:dev  synced 1 file into 1 container  `)
		awaitPage(t, port, greeting)
		d.Await(`  ready `)
	}
	harness.WantEqual(t, "the container", p.Containers(), before)
	d.Interrupt()
	for _, command := range [][]string{{"doctor"}, {"load", "--nodes", harness.Worker()}} {
		said := p.Try(command...)
		text := said.Stdout + said.Stderr
		isStale := strings.Contains(text, "another build of live") || strings.Contains(text, "old build")
		if isStale || said.Status > 1 {
			t.Errorf("%s does not run, or calls the synced container stale:\n%s", command[0], text)
		}
	}

	p.Shell("kubectl delete pods --all; kubectl rollout status deployment/live").WantStatus(0)
	const ask = `kubectl exec deployment/live -- node -e ` +
		`'fetch("http://127.0.0.1:3000").then(r => r.text()).then(console.log)'`
	harness.Eventually(t, func() error {
		if got := p.Shell(ask); strings.TrimSpace(got.Stdout) != greeting {
			return fmt.Errorf("the new pod says %s%s", got.Stdout, got.Stderr)
		}
		return nil
	})
}
