//go:build integration

package integration

import (
	"strings"
	"testing"
)

type detection struct {
	Type, Name, Context string
	Evidence            []string
	Nodes               []struct{ Name, Platform, Runtime, Route string }
}

func (p *project) detect(args ...string) detection {
	p.t.Helper()
	return decode[detection](p.run(append([]string{"detect", "-o", "json"}, args...)...))
}

func TestDetectKindUnderAnyContextName(t *testing.T) {
	t.Parallel()
	p := emptyProject(t)
	p.write("renamed", strings.ReplaceAll(readFile(t, theLab.Cluster.Kubeconfig), "kind-lab", "mystery"))
	p.write("first", "apiVersion: v1\nkind: Config\ncurrent-context: absent\n")
	p = p.with("KUBECONFIG=missing:first:renamed")
	p.try("detect").wantStatus(2, `no context "absent"`, "mystery")

	found := p.detect("--context", "mystery")
	wantEqual(t, "the cluster", found.Type+" "+found.Name+" "+found.Context, "kind lab mystery")
	wantText(t, strings.Join(found.Evidence, "\n"), "kind://docker/lab/"+worker())
	wantEqual(t, "the nodes", len(found.Nodes), 3)
	wantEqual(t, "the worker", found.Nodes[1], struct{ Name, Platform, Runtime, Route string }{
		worker(), "linux/amd64", "containerd", "exec (docker) " + worker(),
	})
}
