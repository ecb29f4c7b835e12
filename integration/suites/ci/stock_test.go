//go:build integration

package ci

import (
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/stock"
)

// The classic store keeps a build whose name has moved on, so it has the most to remove.
func TestOwnDockerRemovesOnlyTheTestsImages(t *testing.T) {
	engine := harness.StartEngine(t, lab.EngineOptions{Store: lab.Classic})
	t.Setenv("DOCKER_HOST", engine.Host)
	run := func(args ...string) string { return harness.Output(t, engine.Docker(t.Context(), args...)) }
	images := func() string {
		listed := run("image", "ls", "--all", "--format={{.Repository}}:{{.Tag}}={{.ID}}")
		return strings.Join(slices.Sorted(strings.FieldsSeq(listed)), " ")
	}
	build := func(name string) {
		cmd := engine.Docker(t.Context(), "build", "--tag", name, "-")
		cmd.Stdin = strings.NewReader("FROM " + lab.BaseImage + "\nLABEL build=" + harness.Unique("label") + "\n")
		harness.Output(t, cmd)
	}

	// The contributor has a nameless image, and another run has a cluster whose name starts alike.
	const theirs = "devload-test-12-app:dev"
	build(theirs)
	build(theirs)
	before := images()
	harness.WantText(t, before, "<none>")

	cluster := stock.Cluster{Name: "devload-test-1", Dir: t.TempDir()}
	run("tag", theirs, cluster.Name+"-alias:dev")
	for range 2 {
		build(cluster.Name + "-app:dev")
		harness.Check(t, cluster.NoteImages(t.Context()))
	}
	harness.Check(t, cluster.RemoveImages(t.Context()))
	harness.WantEqual(t, "the engine's images", images(), before)
}
