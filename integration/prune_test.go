//go:build integration

package integration

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
)

func (w ward) pruneFreesTheDisk(t *testing.T) {
	p := w.use(emptyProject(t))
	p.run("prune")
	diskUse := func() int {
		usage := onNode(t, w.node, "du -sc /var/lib/containerd/*content* /var/lib/containerd/*snapshotter* | tail -1")
		kilobytes, err := strconv.Atoi(strings.Fields(usage)[0])
		check(t, err)
		return kilobytes
	}
	// A module of 256 kB goes to the node as an ordinary image, and needs no build.
	const rounds, kilobytes = 50, 256
	var first int
	for round := range rounds + 1 {
		p.write("edit.wasm", "\x00asm\x01\x00\x00\x00\x00\x80\x80\x10\x00"+fmt.Sprintf("%*d", kilobytes<<10-1, round))
		p.run("load", "edit.wasm", "--nodes", w.node)
		if round == 0 {
			first = diskUse()
		}
	}
	grown := diskUse()
	freed := decode[struct{ NodeBytesFreed int }](p.run("prune", "--nodes", w.node, "-o", "json")).NodeBytesFreed >> 10
	after := diskUse()
	if fell := grown - after; max(freed-fell, fell-freed) > fell/10 {
		t.Errorf("the prune says that it freed %d kB, and the disk's use fell by %d kB", freed, fell)
	}
	t.Logf("the node held %d kB after the first load, %d kB after %d more, and %d kB after the prune",
		first, grown, rounds, after)
	if grown < first+rounds*kilobytes || after > first+min(first/10, kilobytes) {
		t.Error("the rounds should fill the disk, and the prune free it")
	}
}

func (w ward) pruneSpares(t *testing.T) {
	p := w.use(newProject(t, "0"))
	p.write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY dependencies message.txt /\n"+
		"CMD [\"sh\", \"-c\", \"cat /message.txt; sleep 600\"]\n")
	p.run("prune")
	round := func(message string, flags ...string) string {
		p.say(message)
		return p.load(append([]string{"build", "--load", "--nodes", w.node}, flags...)...).Images[0].Ref
	}
	type build struct {
		Ref, Local                string
		InUse, Superseded, Pinned bool
	}
	listed := func() map[string]build {
		builds := map[string]build{}
		for _, each := range decode[struct{ Images []build }](p.run("images", "--nodes", w.node, "-o", "json")).Images {
			if strings.Contains(each.Ref, p.name) {
				builds[each.Ref] = each
			}
		}
		return builds
	}
	running := round("running", "--pin")
	logsOf(t, w, pod{node: w.node, image: p.image()}.start(t, w))
	named, theirs := round("named"), round("theirs")
	apply(t, w, fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: later}, spec: {schedule: "@yearly",
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q}]}}}}}}`, named))
	onNode(t, w.node, "ctr -n k8s.io images tag "+theirs+" example.com/theirs:v1")

	// The build that was current last is the newest, whenever it first came.
	older := round("older")
	p.shell("docker save " + p.image() + " >older.tar").wantStatus(0)
	round("reverted")
	p.run("load", "older.tar", "--nodes", w.node)
	current := round("current")
	wantEqual(t, "the current build", listed()[current], build{Ref: current, Local: "same", InUse: true, Pinned: true})
	wantEqual(t, "the running build", listed()[running],
		build{Ref: running, Local: "differs", InUse: true, Superseded: true})
	wantText(t, p.run("prune", "--dry-run").stdout, "Would remove 3 builds")
	p.run("prune", "--keep", "1")
	wantEqual(t, "whether --keep spared the newest", listed()[older].Superseded, true)
	p.run("prune")
	left := listed()
	if len(left) != 3 || left[running].Ref == "" || left[named].Ref == "" || left[current].Ref == "" {
		t.Errorf("the builds left are %v", left)
	}
	wantPodsToPrint(t, w, "example.com/theirs:v1", "theirs", w.node)
	round("kept by load", "--keep", "0")
	wantEqual(t, "whether load --keep pruned", listed()[current].Ref, "")

	// Skaffold's tags never move, so the last load decides.
	first, second := p.name+":"+strings.Repeat("a", 64), p.name+":"+strings.Repeat("b", 64)
	returned, passed := round("first", "--as", first), round("second", "--as", second)
	p.load("load", first, "--nodes", w.node).want(t, "present", 0)
	left = listed()
	wantEqual(t, "which of two one-off tags is superseded",
		[2]bool{left[returned].Superseded, left[passed].Superseded}, [2]bool{false, true})
}
