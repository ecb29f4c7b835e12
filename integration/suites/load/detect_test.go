//go:build integration

package load

import (
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestDetectKindUnderAnyContextName(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t)
	p.Write("renamed", strings.ReplaceAll(harness.ReadFile(t, harness.Lab.Cluster.Kubeconfig), "kind-lab", "mystery"))
	p.Write("first", "apiVersion: v1\nkind: Config\ncurrent-context: absent\n")
	p = p.With("KUBECONFIG=missing:first:renamed")
	p.Try("detect").WantStatus(2, `no context "absent"`, "mystery")

	found := p.Detect("--context", "mystery")
	harness.WantEqual(t, "the cluster", found.Type+" "+found.Name+" "+found.Context, "kind lab mystery")
	harness.WantText(t, strings.Join(found.Evidence, "\n"), "kind://docker/lab/"+harness.Worker())
	harness.WantEqual(t, "the nodes", len(found.Nodes), 3)
	harness.WantEqual(t, "the worker", found.Nodes[1], struct{ Name, Platform, Runtime, Route string }{
		harness.Worker(), "linux/amd64", "containerd", "exec (docker) " + harness.Worker(),
	})
}
