//go:build integration

package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/stock"
)

// The classic store keeps a build whose name has moved on, so it has the most to remove.
func TestOwnDockerRemovesOnlyTheTestsImages(t *testing.T) {
	engine, err := theLab.StartEngine(t.Context(), lab.EngineOptions{Store: lab.Classic})
	check(t, err)
	t.Cleanup(func() { _ = engine.Stop() })
	t.Setenv("DOCKER_HOST", engine.Host)
	run := func(args ...string) string { return output(t, engine.Docker(t.Context(), args...)) }
	images := func() string {
		listed := run("image", "ls", "--all", "--format={{.Repository}}:{{.Tag}}={{.ID}}")
		return strings.Join(slices.Sorted(strings.FieldsSeq(listed)), " ")
	}
	build := func(name string) {
		cmd := engine.Docker(t.Context(), "build", "--tag", name, "-")
		cmd.Stdin = strings.NewReader("FROM " + lab.BaseImage + "\nLABEL build=" + unique("label") + "\n")
		output(t, cmd)
	}

	// The contributor has a nameless image, and another run has a cluster whose name starts alike.
	const theirs = "devload-test-12-app:dev"
	build(theirs)
	build(theirs)
	before := images()
	wantText(t, before, "<none>")

	cluster := stock.Cluster{Name: "devload-test-1", Dir: t.TempDir()}
	run("tag", theirs, cluster.Name+"-alias:dev")
	for range 2 {
		build(cluster.Name + "-app:dev")
		check(t, cluster.NoteImages(t.Context()))
	}
	check(t, cluster.RemoveImages(t.Context()))
	wantEqual(t, "the engine's images", images(), before)
}
