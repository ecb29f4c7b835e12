//go:build integration

package load

import (
	"runtime"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// TestDeltaFromEverySource sends deltas of the layers that BuildKit, Docker's older builder and `docker save` write.
func TestDeltaFromEverySource(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	classic := harness.StartEngine(t, lab.EngineOptions{Store: lab.Classic})
	server := harness.RunDistribution(t, nil)
	const (
		build = `docker build --quiet --tag "$IMAGE" . >/dev/null && `
		load  = `"$DEVLOAD_BIN" load --nodes "$NODE" --node-engine "$NODE_ENGINE" -o json `
	)
	for name, source := range map[string]struct{ engine, script string }{
		"containerd store": {harness.Lab.Engine.Host, build + load + `"$IMAGE"`},
		"classic store":    {classic.Host, build + load + `"$IMAGE"`},
		"older builder":    {classic.Host, "DOCKER_BUILDKIT=0 " + build + load + `"$IMAGE"`},
		"standard input":   {harness.Lab.Engine.Host, build + `docker save "$IMAGE" | ` + load + "-"},
		"registry": {harness.Lab.Engine.Host, build + `docker save "$IMAGE" >../image.tar && ` +
			`skopeo copy --quiet --dest-tls-verify=false docker-archive:../image.tar "docker://$SERVER/$IMAGE" && ` +
			load + `"registry://$SERVER/$IMAGE" --registry-plain-http --as "$IMAGE"`},
	} {
		t.Run(name, func(t *testing.T) {
			p := harness.NewLargeProject(t, "one")
			p = p.With("DOCKER_HOST="+source.engine, "NODE_ENGINE="+harness.Lab.Engine.Host,
				"IMAGE="+p.Image(), "NODE="+harness.Worker(), "SERVER="+server)
			p.Shell(source.script).WantStatus(0).Report().WantDeltas(t, 0)

			p.Say("two")
			p.Write("sources/package1/added", "added")
			loaded := p.Shell(source.script).WantStatus(0).Report().WantDeltas(t, 1)
			if sent := loaded.Images[0].Nodes[0].BytesSent; sent > 2000 {
				t.Errorf("one line and a new file cost %d bytes", sent)
			}
			show := []string{"sh", "-c", "cat /message.txt; ls /sources/package1 | wc -l"}
			started := harness.Pod{Node: harness.Worker(), Image: p.Image(), Command: show}.Start(t,
				harness.Lab.Cluster)
			harness.Eventually(t, func() error {
				return process.Run(harness.Lab.Cluster.Kubectl(t.Context(),
					"wait", "pod", started, "--for=jsonpath={.status.phase}=Succeeded"))
			})
			harness.WantEqual(t, "the message, and the count of files",
				harness.LogsOf(t, harness.Lab.Cluster, started), "two\n21")
		})
	}
}

// If a removal arrived as a delta, containerd would find its whiteout when it looks for a later layer's folder.
func TestLayerWithNoFolderEntriesAfterARemoval(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t)
	load := func(layers ...[]byte) harness.Report {
		files := imagetest.Files{}
		files.Layout(imagetest.Named(p.FullName(), files.ImageOfTars(runtime.GOARCH, layers...)))
		p.Write("image.tar", string(files.Tar()))
		return p.Load("load", p.Path("image.tar"), "--nodes", harness.Worker())
	}
	bottom := imagetest.Layer(p.Name)
	app := imagetest.Files{"ballast": []byte(harness.Noise(2 << 20)), "app/": nil, "app/lib/": nil, "app/lib/old": nil}
	load(bottom, app.Tar())
	delete(app, "app/lib/")
	delete(app, "app/lib/old")
	afterRemoval := load(bottom, app.Tar())

	load(bottom, app.Tar(), imagetest.Files{"app/lib/x/seed": []byte(p.Name)}.Tar()).Want(t, "loaded", 1)
	afterRemoval.WantDeltas(t, 0)
}
