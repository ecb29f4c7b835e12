//go:build integration

package routes

import (
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/lab/replica"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/internal/testkit/layertest"
)

// testDeltasAreExact compares random images that arrive as deltas with containerd's own unpacking of them.
func testDeltasAreExact(t *testing.T, r *replica.Replica) {
	t.Helper()
	count, nodes := 6, r.Nodes[:1]
	if *matrix {
		count, nodes = 20, r.Nodes
	}
	seed := uint64(harness.EnvNumber(t, "RAPID_SEED", 1)) << 32
	for _, node := range nodes {
		for _, driver := range []string{"API", "ctr"} {
			t.Run(fmt.Sprint(node.Runtime, "-", node.Snapshotter, "-", driver), func(t *testing.T) {
				pairs := drawPairs(seed, count)
				seed += uint64(count)
				p := loggedIn(t, r, node, replica.Root)
				pairs.keepValid(p, node)
				pairs.write(p)
				asDeltas := pairs.load(p, r, node, driver)
				pairs.compare(p, node)
				t.Logf("%d of %d images came as deltas", asDeltas, count)
				if asDeltas < count/3 {
					t.Error("that is too few")
				}
			})
		}
	}
}

// randomPairs are images by the names of their repositories.
type randomPairs map[string]layertest.Pair

func drawPairs(firstSeed uint64, count int) randomPairs {
	// A delta pays only for a layer that is large, also when it is compressed.
	ballast := make([]byte, 1<<20)
	_, _ = rand.Read(ballast[:40_000]) // It never fails.
	pairs := randomPairs{}
	for seed := firstSeed; seed < firstSeed+uint64(count); seed++ {
		options := layertest.Options{Privileged: true, Ballast: ballast}
		pairs[fmt.Sprint("example.com/seed-", seed)] = layertest.Draw(seed, options)
	}
	return pairs
}

func (pairs randomPairs) write(p *harness.Project) {
	before, after := imagetest.Files{}, imagetest.Files{}
	var beforeImages, afterImages []ocispec.Descriptor
	for repository, pair := range pairs {
		name := repository + ":dev"
		beforeImages = append(beforeImages, imagetest.Named(name, before.ImageOfTars(runtime.GOARCH, pair.Before...)))
		afterImages = append(afterImages, imagetest.Named(name, after.ImageOfTars(runtime.GOARCH, pair.After...)))
	}
	p.Write("before.tar", string(before.Layout(beforeImages...).Tar()))
	p.Write("after.tar", string(after.Layout(afterImages...).Tar()))
}

// unpackWhole has containerd unpack an archive by itself.
func unpackWhole(p *harness.Project, node *replica.Node, namespace, archive string) error {
	args := []string{"-n", namespace, "images", "import", "--snapshotter", string(node.Snapshotter)}
	if node.Runtime == replica.Containerd2 {
		args = append(args, "--local") // The transfer service unpacks only for overlayfs.
	}
	return process.Run(p.Program("ctr", append(args, archive)...))
}

// tryWhole uses a new namespace for each archive. A name that moves frees snapshots, and the garbage collector of
// containerd 1.6 may then remove them under the next import.
func (pairs randomPairs) tryWhole(p *harness.Project, node *replica.Node) error {
	pairs.write(p)
	return errors.Join(
		unpackWhole(p, node, harness.Unique("trial"), "before.tar"),
		unpackWhole(p, node, harness.Unique("trial"), "after.tar"))
}

// keepValid drops the pairs that containerd itself refuses, as where a folder with no entry lies below a file.
func (pairs randomPairs) keepValid(p *harness.Project, node *replica.Node) {
	if pairs.tryWhole(p, node) == nil {
		return
	}
	for repository, pair := range pairs {
		if err := (randomPairs{repository: pair}).tryWhole(p, node); err != nil {
			p.T.Logf("containerd refuses %s: %s", repository, err)
			delete(pairs, repository)
		}
	}
}

// load loads both archives, and counts the images that came as deltas.
func (pairs randomPairs) load(p *harness.Project, r *replica.Replica, node *replica.Node, driver string) (deltas int) {
	user, flags := p, harness.BySocket.Flags(r)
	if driver == "ctr" {
		user, flags = beside(p.T, r), harness.BySSH.Flags(r)
		if !node.WithoutPerl {
			harness.HidePerl(p.T, node.Container)
		}
	}
	flags = append(flags, "--nodes", node.Name, "-v", "-o", "json")
	user.Run(append([]string{"load", p.Path("before.tar")}, flags...)...)
	loaded := user.Run(append([]string{"load", p.Path("after.tar")}, flags...)...)
	usesCtr := strings.Contains(loaded.Stderr, "using ctr")
	if usesCtr != (driver == "ctr") || strings.Contains(loaded.Stderr, "loading again") {
		p.T.Errorf("the load should use %s, and need one try:\n%s", driver, loaded.Stderr)
	}
	for _, image := range loaded.Report().Images {
		if image.Nodes[0].LayersPatched > 0 {
			deltas++
		}
	}
	return deltas
}

// mountBoth mounts a container's root twice for each chain ID: as devload has made it, and as containerd has
// in another namespace.
const mountBoth = `
snapshotter=$1; shift
for chain; do for namespace in k8s.io whole; do
	mkdir -p "$0/$chain/$namespace"
	snapshots="ctr -n $namespace snapshots --snapshotter $snapshotter"
	$snapshots prepare "root-$chain" "$chain"
	$snapshots mounts "$0/$chain/$namespace" "root-$chain" | sh -e
done; done`

func (pairs randomPairs) compare(p *harness.Project, node *replica.Node) {
	t := p.T
	harness.Check(t, unpackWhole(p, node, "whole", "after.tar"))

	repositories := map[string]string{} // By the chain ID of each snapshot.
	mounts := "/run/" + harness.Unique("mounts")
	args := []string{"-ec", mountBoth, mounts, string(node.Snapshotter)}
	for repository, pair := range pairs {
		var diffIDs []digest.Digest
		for _, layer := range pair.After {
			diffIDs = append(diffIDs, digest.FromBytes(layer))
		}
		top := identity.ChainID(diffIDs).String()
		if repositories[top] == "" {
			args = append(args, top)
		}
		repositories[top] = repository
	}
	harness.Output(t, p.Program("sh", args...))

	root := "/proc/" + harness.Docker(t, "inspect", "--format={{.State.Pid}}", node.Container) + "/root" + mounts
	for top, repository := range repositories {
		got, err := layertest.ReadTree(root + "/" + top + "/k8s.io")
		harness.Check(t, err)
		want, err := layertest.ReadTree(root + "/" + top + "/whole")
		harness.Check(t, err)
		if differences := got.Differences(want); differences != "" || len(want) == 0 {
			t.Errorf("the tree of %s has %d entries, and these differ:\n%s", repository, len(want), differences)
		}
	}
}
