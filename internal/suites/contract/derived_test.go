package contract

import (
	"testing"

	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
)

// A pod's status reports its image's first name, so what counts is the names that the node has after the load.
func TestDerivedIDGoesByTheNamesAfterTheLoad(t *testing.T) {
	t.Parallel()
	c := startCluster(t, detect.ViaVM, "node-a")
	archive := func(name, message string) string {
		return imagetest.Save(t, imagetest.Archive(name, baseLayer, message).Tar())
	}
	// derivesFirst loads archives together, and reports whether the first one's image got a derived ID.
	derivesFirst := func(archives ...string) bool {
		t.Helper()
		args := append(append([]string{"load"}, archives...), c.routeFlags()...)
		first := decode[loaders.Report](t, c.devload(t, 0, args...)).Images[0]
		return first.Nodes[0].ID != first.ID
	}
	for _, message := range []string{"one", "two", "one"} {
		if derivesFirst(archive("web:dev", message), archive("api:dev", message)) {
			t.Errorf("build %s of web:dev has a derived ID, though api:dev sorts before every reference", message)
		}
	}
	derivesFirst(archive("app:dev", "old"))
	if !derivesFirst(archive("app:v1", "old"), archive("app:dev", "new")) {
		t.Error("app:v1 has its own ID, whose first name is the reference that app:dev has left behind")
	}
}
