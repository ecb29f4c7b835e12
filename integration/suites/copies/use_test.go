//go:build integration

package copies

import (
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

// largeSize is enough for a copy to one node to pay.
const largeSize = 26 << 20

// newLargeProject has its message among many files, above a layer that is large enough to be copied.
func newLargeProject(t *testing.T, message string) *harness.Project {
	t.Helper()
	p := harness.EmptyProject(t)
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY dependencies /\nCOPY app /\nCMD [\"cat\", \"/message.txt\"]\n")
	p.WriteSources("dependencies")
	p.Write("dependencies/large", harness.Noise(largeSize))
	p.WriteSources("app/sources")
	p.Write("app/message.txt", message+"\n")
	return p
}

func TestEditsAfterACopyAreDeltas(t *testing.T) {
	harness.Parallel(t)
	p, node := newLargeProject(t, "first"), harness.Worker()
	p.Load("build", "--load", "--nodes", node).WantCopies(t, 2)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "first", node)

	p.Write("app/message.txt", "second\n")
	p.Load("build", "--load", "--nodes", node).WantDeltas(t, 1)

	// The large layer has not been listed yet.
	p.Write("dependencies/added", "text")
	p.Write("app/message.txt", "third\n")
	p.Load("build", "--load", "--nodes", node).WantDeltas(t, 2)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "third", node)

	// No delta helps with a large file that has changed.
	p.Write("dependencies/large", harness.Noise(largeSize))
	p.Load("build", "--load", "--nodes", node).WantCopies(t, 1)
}

func TestWhatIsSentInsteadOfCopied(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	node := harness.Worker()
	for flag, reason := range map[string]string{
		"--copy=false": "--copy=false is set", "--delta=false": "the node needs the blobs",
	} {
		loaded := newLargeProject(t, "sent").Run("build", "--load", "--nodes", node, flag, "-v", "-o", "json")
		harness.WantText(t, loaded.Stderr, "is not copied: "+reason)
		harness.WantEqual(t, "the copies with "+flag, loaded.Report().Images[0].Nodes[0].LayersCopied, 0)
	}
	small := harness.NewProject(t, "small").Load("build", "--load", "--nodes", node)
	harness.WantEqual(t, "the copies of a small image", small.Images[0].Nodes[0].LayersCopied, 0)
}

// TestACopyOutlivesItsSource is not parallel, since it prunes the engine and restarts a node.
func TestACopyOutlivesItsSource(t *testing.T) {
	harness.Slow(t)
	p, node := newLargeProject(t, "copied"), harness.Lab.Cluster.Nodes[2]
	p.Load("build", "--load", "--nodes", node).WantCopies(t, 2)
	harness.WantEqual(t, "the helpers that are left", len(harness.Helpers(t)), 0)

	child := harness.EmptyProject(t)
	child.Write("Dockerfile", "FROM "+p.Image()+"\nRUN rm -r /sources && echo child >>/message.txt\n"+
		"CMD [\"tail\", \"-n\", \"1\", \"/message.txt\"]\n")
	child.Run("build")
	child.Docker("save", "--output", "child.tar", child.Image())

	harness.Docker(t, "rmi", p.Image(), child.Image())
	harness.Docker(t, "image", "prune", "--force")
	harness.Docker(t, "builder", "prune", "--all", "--force")
	harness.Docker(t, "restart", "--timeout=0", node)
	harness.Check(t, harness.Lab.Cluster.WaitReady(t.Context()))
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "copied", node)

	child.Load("load", "child.tar", "--nodes", node).Want(t, "loaded", 1)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, child.Image(), "child", node)
}
