//go:build integration

package wholecluster

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

func (c ownCluster) pruneFreesTheDisk(t *testing.T) {
	p := c.use(harness.EmptyProject(t))
	p.Run("prune")
	diskUse := func() int {
		usage := harness.OnNode(t, c.node,
			"du -sc /var/lib/containerd/*content* /var/lib/containerd/*snapshotter* | tail -1")
		kilobytes, err := strconv.Atoi(strings.Fields(usage)[0])
		harness.Check(t, err)
		return kilobytes
	}
	// A module of 256 kB goes to the node as an ordinary image, and needs no build.
	const rounds, kilobytes = 50, 256
	var first int
	for round := range rounds + 1 {
		p.Write("edit.wasm", "\x00asm\x01\x00\x00\x00\x00\x80\x80\x10\x00"+fmt.Sprintf("%*d", kilobytes<<10-1, round))
		p.Run("load", "edit.wasm", "--nodes", c.node)
		if round == 0 {
			first = diskUse()
		}
	}
	grown := diskUse()
	freed := harness.Decode[struct{ NodeBytesFreed int }](p.Run("prune", "--nodes", c.node, "-o", "json")).
		NodeBytesFreed >> 10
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

func (c ownCluster) pruneSpares(t *testing.T) {
	p := c.use(harness.NewProject(t, "0"))
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY dependencies message.txt /\n"+
		"CMD [\"sh\", \"-c\", \"cat /message.txt; sleep 600\"]\n")
	p.Run("prune")
	round := func(message string, flags ...string) string {
		p.Say(message)
		return p.Load(append([]string{"build", "--load", "--nodes", c.node}, flags...)...).Images[0].Ref
	}
	type build struct {
		Ref, Local                string
		InUse, Superseded, Pinned bool
	}
	listed := func() map[string]build {
		builds := map[string]build{}
		for _, each := range harness.Decode[struct{ Images []build }](p.Run("images", "--nodes", c.node, "-o", "json")).
			Images {
			if strings.Contains(each.Ref, p.Name) {
				builds[each.Ref] = each
			}
		}
		return builds
	}
	running := round("running", "--pin")
	harness.LogsOf(t, c, harness.Pod{Node: c.node, Image: p.Image()}.Start(t, c))
	named, theirs := round("named"), round("theirs")
	harness.Apply(t, c,
		fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: later}, spec: {schedule: "@yearly",
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q}]}}}}}}`, named))
	harness.OnNode(t, c.node, "ctr -n k8s.io images tag "+theirs+" example.com/theirs:v1")

	// The build that was current last is the newest, whenever it first came.
	older := round("older")
	p.Shell("docker save " + p.Image() + " >older.tar").WantStatus(0)
	round("reverted")
	p.Run("load", "older.tar", "--nodes", c.node)
	current := round("current")
	harness.WantEqual(t, "the current build", listed()[current],
		build{Ref: current, Local: "same", InUse: true, Pinned: true})
	harness.WantEqual(t, "the running build", listed()[running],
		build{Ref: running, Local: "differs", InUse: true, Superseded: true})
	harness.WantText(t, p.Run("prune", "--dry-run").Stdout, "Would remove 3 builds")
	p.Run("prune", "--keep", "1")
	harness.WantEqual(t, "whether --keep spared the newest", listed()[older].Superseded, true)
	p.Run("prune")
	left := listed()
	if len(left) != 3 || left[running].Ref == "" || left[named].Ref == "" || left[current].Ref == "" {
		t.Errorf("the builds left are %v", left)
	}
	harness.WantPodsToPrint(t, c, "example.com/theirs:v1", "theirs", c.node)
	round("kept by load", "--keep", "0")
	harness.WantEqual(t, "whether load --keep pruned", listed()[current].Ref, "")

	// Skaffold's tags never move, so the last load decides.
	first, second := p.Name+":"+strings.Repeat("a", 64), p.Name+":"+strings.Repeat("b", 64)
	returned, passed := round("first", "--as", first), round("second", "--as", second)
	p.Load("load", first, "--nodes", c.node).Want(t, "present", 0)
	left = listed()
	harness.WantEqual(t, "which of two one-off tags is superseded",
		[2]bool{left[returned].Superseded, left[passed].Superseded}, [2]bool{false, true})
}
