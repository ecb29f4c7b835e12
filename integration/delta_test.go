//go:build integration

package integration

import (
	"crypto/rand"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// writeSources fills a folder with enough files for a patch to pay.
func (p *project) writeSources(folder string) {
	for i := range 400 {
		p.write(fmt.Sprintf("%s/package%d/file%d", folder, i/20, i), strings.Repeat(rand.Text(), 2)+noise(128))
	}
}

func noise(size int) string {
	random := make([]byte, size)
	_, _ = rand.Read(random) // It never fails.
	return string(random)
}

// newLargeProject has its message in one layer with many other files, as `COPY . /app` gives.
func newLargeProject(t *testing.T, message string) *project {
	t.Helper()
	p := emptyProject(t)
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY . /\nCMD [\"cat\", \"/message.txt\"]\n")
	p.writeSources("sources")
	p.say(message)
	return p
}

// wantPatched checks that every node got this many layers as patches.
func (r report) wantPatched(t *testing.T, layers int) report {
	t.Helper()
	for _, node := range r.Images[0].Nodes {
		if node.Status != "loaded" || node.LayersPatched != layers {
			t.Errorf("got %+v, want it loaded with %d layers patched", node, layers)
		}
	}
	return r
}

// TestDeltaFromEverySource patches what BuildKit, Docker's older builder and `docker save` write.
func TestDeltaFromEverySource(t *testing.T) {
	t.Parallel()
	classic, err := theLab.StartEngine(t.Context(), lab.EngineOptions{Store: lab.Classic})
	check(t, err)
	t.Cleanup(func() { check(t, classic.Stop()) })
	server := runDistribution(t, nil)
	const (
		build = `docker build --quiet --tag "$IMAGE" . >/dev/null && `
		load  = `"$DEVLOAD_BIN" load --nodes "$NODE" --node-engine "$NODE_ENGINE" -o json `
	)
	for name, source := range map[string]struct{ engine, script string }{
		"containerd store": {theLab.Engine.Host, build + load + `"$IMAGE"`},
		"classic store":    {classic.Host, build + load + `"$IMAGE"`},
		"older builder":    {classic.Host, "DOCKER_BUILDKIT=0 " + build + load + `"$IMAGE"`},
		"standard input":   {theLab.Engine.Host, build + `docker save "$IMAGE" | ` + load + "-"},
		"registry": {theLab.Engine.Host, build + `docker save "$IMAGE" >../image.tar && ` +
			`skopeo copy --quiet --dest-tls-verify=false docker-archive:../image.tar "docker://$SERVER/$IMAGE" && ` +
			load + `"registry://$SERVER/$IMAGE" --registry-plain-http --as "$IMAGE"`},
	} {
		t.Run(name, func(t *testing.T) {
			p := newLargeProject(t, "one")
			p = p.with("DOCKER_HOST="+source.engine, "NODE_ENGINE="+theLab.Engine.Host,
				"IMAGE="+p.image(), "NODE="+worker(), "SERVER="+server)
			p.shell(source.script).wantStatus(0).report().wantPatched(t, 0)

			p.say("two")
			p.write("sources/package1/added", "added")
			loaded := p.shell(source.script).wantStatus(0).report().wantPatched(t, 1)
			if sent := loaded.Images[0].Nodes[0].BytesSent; sent > 2000 {
				t.Errorf("one line and a new file cost %d bytes", sent)
			}
			show := []string{"sh", "-c", "cat /message.txt; ls /sources/package1 | wc -l"}
			started := pod{node: worker(), image: p.image(), command: show}.start(t, theLab.Cluster)
			eventually(t, func() error {
				return process.Run(theLab.Cluster.Kubectl(t.Context(),
					"wait", "pod", started, "--for=jsonpath={.status.phase}=Succeeded"))
			})
			wantEqual(t, "the message, and the count of files", logsOf(t, theLab.Cluster, started), "two\n21")
		})
	}
}

// TestLayerWithNoFolderEntriesAfterARemoval would meet a patch's whiteout, where containerd looks for the folder.
func TestLayerWithNoFolderEntriesAfterARemoval(t *testing.T) {
	t.Parallel()
	p := emptyProject(t)
	load := func(layers ...[]byte) report {
		files := imagetest.Files{}
		files.Layout(imagetest.Named(p.fullName(), files.ImageOfTars(runtime.GOARCH, layers...)))
		p.write("image.tar", string(files.Tar()))
		return p.load("load", p.path("image.tar"), "--nodes", worker())
	}
	bottom := imagetest.Layer(p.name)
	app := imagetest.Files{"ballast": []byte(noise(2 << 20)), "app/": nil, "app/lib/": nil, "app/lib/old": nil}
	load(bottom, app.Tar())
	delete(app, "app/lib/")
	delete(app, "app/lib/old")
	afterRemoval := load(bottom, app.Tar())

	load(bottom, app.Tar(), imagetest.Files{"app/lib/x/seed": []byte(p.name)}.Tar()).want(t, "loaded", 1)
	afterRemoval.wantPatched(t, 0)
}

// patchedImageLasts follows a patched image through all that may happen to it, with each of containerd's drivers.
func (w ward) patchedImageLasts(t *testing.T) {
	t.Run("API", w.followPatchedImage)
	t.Run("ctr", func(t *testing.T) {
		hidePerl(t, w.node)
		w.followPatchedImage(t)
	})
}

func (w ward) followPatchedImage(t *testing.T) { //nolint:thelper // It is the test itself.
	p := w.use(newLargeProject(t, "whole"))
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY . /\nCMD [\"sh\", \"-c\", \"cat /message.txt; sleep 600\"]\n")
	load := func(message string) report {
		p.say(message)
		return p.load("build", "--load", "--nodes", w.node)
	}
	countPatched := func() string {
		return onNode(t, w.node, `for key in $(ctr -n k8s.io snapshots ls | awk '/Committed/ { print $1 }'); do `+
			`ctr -n k8s.io snapshots info $key; done | grep -c dev.devload.patched || true`)
	}
	load("whole").wantPatched(t, 0)
	load("first edit").wantPatched(t, 1)
	load("second edit").wantPatched(t, 1)
	wantEqual(t, "the number of patched snapshots", countPatched(), "2")

	t.Log("a prune of its predecessors, and a restart of containerd")
	p.run("prune", "--nodes", w.node)
	wantEqual(t, "the number of patched snapshots", countPatched(), "1")
	onNode(t, w.node, "kill -KILL $(pidof containerd)")
	eventually(t, func() error { return process.Run(w.OnNode(t.Context(), w.node, "crictl", "inspecti", p.image())) })
	// Disk pressure would evict any other pod.
	user := pod{node: w.node, image: p.image(), spec: "priorityClassName: system-node-critical"}.start(t, w)
	wantEqual(t, "the output", logsOf(t, w, user), "second edit")

	t.Log("the kubelet's collector, which takes every build but the one in use")
	unused := load("unused").wantPatched(t, 1).Images[0].ID
	w.collectImages(t, unused)
	wantEqual(t, "the number of patched snapshots", countPatched(), "1")
	load("second edit")
	wantPodsToPrint(t, w, p.image(), "second edit", w.node)

	t.Log("a later image that is built on it")
	later := w.use(emptyProject(t))
	later.write("Dockerfile", "FROM "+p.image()+"\n"+
		"RUN rm -r /sources/package0 && sed -i s/second/later/ /message.txt\n")
	later.load("build", "--load", "--nodes", w.node).want(t, "loaded", 1)
	wantPodsToPrint(t, w, later.image(), "later edit", w.node)

	t.Log("nothing is left once the images are gone")
	kubectl(t, w, "delete", "pods", "--field-selector=spec.nodeName="+w.node)
	onNode(t, w.node, "crictl rmi "+p.image()+" "+later.image())
	eventually(t, func() error {
		if left := countPatched(); left != "0" {
			return fmt.Errorf("%s patched snapshots are left", left)
		}
		return nil
	})
}

// collectImages has the worker's kubelet remove unused images, until this one is gone.
func (w ward) collectImages(t *testing.T, id string) {
	t.Helper()
	// Disk pressure calls the collector within seconds. By itself, it runs only every five minutes.
	wantFree := func(share string) {
		const script = `sed -i 's/imagefs.available: .*/imagefs.available: %s/' %s && kill $(pidof kubelet)`
		onNode(t, w.node, fmt.Sprintf(script, share, kubeletConfig))
		w.awaitKubelet(t, `"imagefs.available":"`+share+`"`)
	}
	w.configureKubelet(t, "imageMinimumGCAge", "imageMinimumGCAge: 1ms", `"imageMinimumGCAge":"1ms"`)
	wantFree("99.9%")
	defer wantFree("0%")
	eventually(t, func() error {
		if strings.Contains(onNode(t, w.node, "crictl images --quiet"), id) {
			return fmt.Errorf("the kubelet has not removed %s", id)
		}
		return nil
	})
}
