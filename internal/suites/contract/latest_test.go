package contract

import (
	"strings"
	"testing"

	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
)

// dev loads each save through one Loader.
func TestLoaderWarnsOfLatestOnce(t *testing.T) {
	t.Parallel()
	var said notes
	loader := startCluster(t, detect.ViaVM, "node-a").connect(t, loaders.Options{})
	for _, message := range []string{"one", "two"} {
		_, err := loader.Load(said.listen(t.Context()), open(t, imagetest.Archive("app:latest", baseLayer, message)))
		check(t, err)
	}
	if got := strings.Count(said.String(), "pull it from a registry anyway"); got != 1 {
		t.Errorf("got %d warnings, want one:\n%s", got, &said)
	}
}

func TestLoaderLeavesLatestToARollout(t *testing.T) {
	t.Parallel()
	var said notes
	loader := startCluster(t, detect.ViaVM, "node-a").connect(t, loaders.Options{RolloutFollows: true})
	_, err := loader.Load(said.listen(t.Context()), open(t, imagetest.Archive("app:latest", baseLayer, "one")))
	check(t, err)
	if strings.Contains(said.String(), "pull it from a registry anyway") {
		t.Errorf("it warns:\n%s", &said)
	}
}
