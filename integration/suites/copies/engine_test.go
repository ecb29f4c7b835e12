//go:build integration

package copies

import (
	"bytes"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/devload/devload/integration/harness"
)

// withSourcesMoved gives the project an engine that mounts another path wherever a helper asks for a matching one,
// as Docker Desktop takes such paths for the user's own. It also counts the containers that are asked for.
func withSourcesMoved(p *harness.Project, pattern, to string) (_ *harness.Project, asked *atomic.Int32) {
	proxy, source := harness.EngineProxy(&harness.Lab.Engine), regexp.MustCompile(`"Source":"`+pattern+`"`)
	asked = new(atomic.Int32)
	front := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, "/containers/create") {
			asked.Add(1)
			body, _ := io.ReadAll(request.Body) // The engine refuses a body that is cut short.
			body = source.ReplaceAllLiteral(body, []byte(`"Source":"`+to+`"`))
			request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		}
		proxy.ServeHTTP(w, request)
	})
	return p.With("DOCKER_HOST=" + harness.ServeEngine(p.T, front)), asked
}

func TestAnEngineThatHidesItsFoldersCostsOneFallback(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	for name, shown := range map[string]string{"refused": "/no/such/folder", "empty": harness.FolderIn(t, "/run")} {
		t.Run(name, func(t *testing.T) {
			direct, node := newLargeProject(t, "hidden"), harness.Worker()
			p, asked := withSourcesMoved(direct, `[^"]*/snapshots`, shown)
			load := func() harness.Outcome {
				direct.Write("dependencies/large", harness.Noise(largeSize))
				direct.Run("build")
				loaded := p.Run("load", "--nodes", node, "-v", "-o", "json")
				harness.WantText(t, loaded.Stderr, "is not copied from the engine: ")
				harness.WantEqual(t, "the copies", loaded.Report().Images[0].Nodes[0].LayersCopied, 0)
				return loaded
			}
			load()
			harness.WantEqual(t, "whether a helper was tried", asked.Swap(0) > 0, true)
			harness.WantText(t, load().Stderr, "as an earlier load has found")
			harness.WantEqual(t, "the helpers that the second load has tried", asked.Load(), 0)
			harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "hidden", node)
		})
	}
}

func TestAnEngineThatDoesNotSeeTheProgramGetsIt(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	direct := newLargeProject(t, "uploaded")
	direct.Run("build")
	p, asked := withSourcesMoved(direct, `[^"]*/devload`, "/no/such/program")
	p.Load("load", "--nodes", harness.Worker()).WantCopies(t, 2)
	harness.WantEqual(t, "the helpers that were tried", asked.Load(), 2)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "uploaded", harness.Worker())
}

// The helper sees the volume, and the node sees what is mounted over it. The hidden folders have the same names.
func TestANodeWhoseVolumeIsCoveredIsSentTheLayers(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	const cover = `cd /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots
		for number in $(seq 20); do mkdir -p $number/fs; done
		mount -t tmpfs cover $PWD`
	nodes := harness.StartBareNodes(t, &harness.Lab.Engine, 2)
	load := func(p *harness.Project, args ...string) harness.Outcome {
		return p.Run(append(args, "--cluster", "kind/"+nodes.Cluster, "-v", "-o", "json")...)
	}
	harness.OnNode(t, nodes.Names[0], cover)

	// The covered node is the lead, since it is the first.
	archived := newLargeProject(t, "lent")
	archived.Run("build")
	archived.Docker("save", "--output", "image.tar", archived.Image())
	loaded := load(archived, "load", "image.tar")
	harness.WantText(t, loaded.Stderr, "the helper does not see the node's snapshots")
	loaded.Report().Want(t, "loaded", 3)

	p := newLargeProject(t, "covered")
	loaded = load(p, "build", "--load")
	harness.WantText(t, loaded.Stderr, "the helper does not see the node's snapshots")
	got := loaded.Report().Images[0].Nodes
	if got[0].LayersSent != 2 || got[1].LayersCopied != 2 {
		t.Errorf("got %+v, want two layers sent to the covered node and copied to the other", got)
	}
	p.Write("dependencies/large", harness.Noise(largeSize))
	harness.WantText(t, load(p, "build", "--load").Stderr, "as an earlier load has found")
}
