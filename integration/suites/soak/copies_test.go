//go:build integration

package soak

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

func copyFaults() []fault {
	return []fault{
		interrupt,
		{name: "SIGKILL", statuses: []int{0, -1}, arrange: signal(syscall.SIGKILL), cutsOff: true},
		{name: "helper killed", statuses: success, arrange: endHelper("kill")},
		{name: "helper removed", statuses: success, arrange: endHelper("rm", "--force")},
		{name: "volume full", statuses: either, says: "no space left", arrange: fillVolume, cutsOff: true},
		{name: "docker rmi", statuses: either, says: "", arrange: removeImage},
		{name: "containerd restarted", statuses: either, says: "on bare-", arrange: restartContainerd, cutsOff: true},
		{name: "node stopped", statuses: either, says: "on bare-", arrange: stopNode, cutsOff: true},
	}
}

// TestSoakOfCopies is not parallel, since it ends every helper in the engine. By default it has each fault twice.
func TestSoakOfCopies(t *testing.T) {
	harness.Slow(t)
	all := copyFaults()
	seed, rounds := harness.EnvNumber(t, "SOAK_SEED", 1), harness.EnvNumber(t, "SOAK_ROUNDS", 2*len(all))
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	s := newCopySoak(t)
	mounts := overlayMounts(t)
	statuses := map[string]map[int]int{}
	for round := range rounds {
		// The helper starts after the step "fetch", and copies after the step "helper".
		b := blow{
			fault: all[round%len(all)], byCtr: random.IntN(2) == 0,
			stage: []string{"fetch", "helper", "helper", "helper", "send"}[random.IntN(5)],
			delay: time.Duration(random.IntN(120)) * time.Millisecond,
		}
		if statuses[b.name] == nil {
			statuses[b.name] = map[int]int{}
		}
		t.Run(fmt.Sprint(round, " ", b), func(t *testing.T) {
			statuses[b.name][s.round(t, b)]++
			s.wantWholeCopy()
			s.wantNoCopyLeft(mounts)
		})
	}
	t.Logf("seed %d; the struck loads by exit status (-1 is a kill): %v", seed, statuses)
	t.Logf("%d of %d loads began a copy, and %d of them had to load again", s.copyRounds, rounds, s.mendedRounds)
	if s.copyRounds < rounds/2 || s.mendedRounds == 0 {
		t.Error("too few faults met a copy")
	}
}

// sourceFolders is how many times the image has a project's sources, so that a copy lasts long enough to be struck.
const sourceFolders = 8

// newCopySoak has a node whose volume is a small disk. The message lies below the large layer, whose snapshot is
// therefore new in each round, though BuildKit packs it only once.
func newCopySoak(t *testing.T) *soak {
	t.Helper()
	disk, volume := harness.FolderIn(t, "/run"), harness.Unique("disk")
	harness.Check(t, syscall.Mount("disk", disk, "tmpfs", 0, "size=300m"))
	t.Cleanup(func() { harness.Check(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	harness.Docker(t, "volume", "create", "--opt=type=none", "--opt=o=bind", "--opt=device="+disk, volume)
	nodes := harness.StartBareNodes(t, &harness.Lab.Engine, 1, "--volume="+volume+":/var/lib/containerd")

	p := harness.EmptyProject(t)
	p.Write("Dockerfile", "FROM "+lab.BaseImage+"\nCOPY message.txt /\nCOPY --link large /large\n")
	p.Write("large/noise", harness.Noise(30<<20))
	for i := range sourceFolders {
		p.WriteSources(fmt.Sprint("large/sources", i))
	}
	s := newSoak(p, nodes.Names[0], nodes.Names[0], "--cluster", "kind/"+nodes.Cluster)
	s.wantFiles = harness.Output(t, p.Program("sh", "-ec", "cd large; "+sumOfFiles))
	s.forgetLayers()
	return s
}

const sumOfFiles = "find . -type f | LC_ALL=C sort | xargs md5sum | md5sum"

// wantWholeCopy compares the large layer's files on the node with the project's.
func (s *soak) wantWholeCopy() {
	const script = `ctr -n k8s.io run --rm --mount type=bind,src=/tmp,dst=/out,options=bind "$0" "$1" \
		sh -c "cd /large; $2 >/out/$1"; cat "/tmp/$1"`
	got := harness.Docker(s.T, "exec", s.container,
		"sh", "-ec", script, s.FullName(), harness.Unique("sum"), sumOfFiles)
	harness.WantEqual(s.T, "the sum of the large layer's files", got, s.wantFiles)
}

// forgetLayers empties the index, without which the next load would send a delta.
func (s *soak) forgetLayers() {
	harness.Output(s.T, s.Program("sh", "-ec", `rm -rf "$XDG_CACHE_HOME"/devload/layers-v1`))
}

// wantNoCopyLeft also removes the earlier builds, so that the node's disk must hold nothing but the newest one.
func (s *soak) wantNoCopyLeft(mounts int) {
	s.forgetLayers()
	newest := s.ids[len(s.ids)-1]
	s.onNode("crictl images --quiet --no-trunc | grep -v " + newest + " | xargs -r crictl rmi")
	s.ids = []string{newest}
	const folders = "ctr -n k8s.io leases create --id collect >/dev/null; ctr -n k8s.io leases rm --sync collect " +
		">/dev/null; ls /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots"
	harness.Eventually(s.T, func() error {
		helpers, snapshots := harness.Helpers(s.T), strings.Fields(s.onNode(folders))
		if len(helpers) > 0 || len(snapshots) != 3 || overlayMounts(s.T) != mounts {
			return fmt.Errorf("left are the helpers %v, %d mounts in the engine, and on the node the folders %v:\n%s",
				helpers, overlayMounts(s.T)-mounts, snapshots, s.onNode("ctr -n k8s.io snapshots ls"))
		}
		return nil
	})
	harness.Docker(s.T, "image", "prune", "--force")
	// A passing fault must not turn copies off for later loads.
	const refusals = `cat "$XDG_CACHE_HOME"/devload/refusals-v1/* 2>/dev/null; true`
	harness.WantEqual(s.T, "the remembered refusal", harness.Output(s.T, s.Program("sh", "-c", refusals)), "")
}

func overlayMounts(t *testing.T) int {
	t.Helper()
	return strings.Count(harness.ReadFile(t, "/proc/self/mountinfo"), " - overlay ")
}

func endHelper(command ...string) func(*soak, *exec.Cmd) (strike, mend func()) {
	return func(s *soak, _ *exec.Cmd) (strike, mend func()) {
		return func() {
			// There may be none, or it may end by itself meanwhile.
			_ = process.Run(harness.Lab.Engine.Docker(s.T.Context(), append(command, harness.Helpers(s.T)...)...))
		}, nothing
	}
}

// fillVolume leaves room for containerd's records, and for a part of the layer.
func fillVolume(s *soak, _ *exec.Cmd) (strike, mend func()) {
	const ballast = "/var/lib/containerd/ballast"
	const fill = "fallocate -l $(( $(df --output=avail /var/lib/containerd | tail -n 1) - 8000 ))K " + ballast
	return func() { s.onNode(fill + " || true") }, func() { s.onNode("rm -f " + ballast) }
}

func removeImage(s *soak, _ *exec.Cmd) (strike, mend func()) {
	return func() { harness.Docker(s.T, "rmi", "--force", s.Image()) }, func() { s.Run("build") }
}
