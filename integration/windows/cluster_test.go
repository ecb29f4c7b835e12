//go:build wine

package windows

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"

	"github.com/devload/devload/integration/lab/wine"
)

func TestVersion(t *testing.T) {
	harness.WantText(t, emptyProject(t).run("version").Stdout, "windows/amd64")
}

func TestDetectWithTheProfilesKubeconfig(t *testing.T) {
	found := harness.Decode[harness.Detection](emptyProject(t).run("detect", "-o", "json"))
	harness.WantEqual(t, "the cluster", found.Type+" "+found.Name, "kind lab")
	harness.WantEqual(t, "the number of nodes", len(found.Nodes), len(harness.Lab.Cluster.Nodes))
	for _, node := range found.Nodes {
		harness.WantEqual(t, "the route", node.Route, "exec (docker) "+node.Name)
	}
}

// The colons of the drives must not split the list, and only its last file has the cluster.
func TestKubeconfigListWithSemicolons(t *testing.T) {
	p := emptyProject(t)
	p.write(`kube files\first`, crlf(
		"apiVersion: v1",
		"kind: Config",
		"current-context: mine",
		"contexts: [{name: mine, context: {cluster: kind-lab, user: kind-lab}}]",
	))
	harness.Check(t, copyToMachine(harness.Lab.Cluster.Kubeconfig, p.path(`kube files\second`)))
	p = p.with(`KUBECONFIG=C:\absent;` + p.path(`kube files\first`) + `;kube files\second`)

	found := harness.Decode[harness.Detection](p.run("detect", "-o", "json"))
	harness.WantEqual(t, "the cluster and context", found.Name+" "+found.Context, "lab mine")
	p.try("detect", "--context", "other").WantStatus(2, `no context "other"`, p.path(`kube files\first`))
}

func TestAllowWritesUnderAppData(t *testing.T) {
	const settings = wine.Profile + `\AppData\Roaming\devload\config.yaml`
	const comment = "# Written in Notepad."
	harness.Check(t, writeOnMachine(settings, []byte(byteOrderMark+crlf(comment, "version: 1"))))
	t.Cleanup(func() { harness.Check(t, os.Remove(machine.Path(settings))) })

	emptyProject(t).run("allow")
	written, err := os.ReadFile(machine.Path(settings))
	harness.Check(t, err)
	harness.WantText(t, string(written), comment, "context: "+harness.Lab.Cluster.Context)
}
