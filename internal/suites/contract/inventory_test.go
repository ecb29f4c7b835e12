package contract

import (
	"slices"
	"testing"

	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// These tests have no working ctr, so each command must do all its work through containerd's API.

// listedBuild is a part of what `devload images` and `devload prune` print of a build.
type listedBuild struct {
	Ref                       image.Name
	ID                        string
	Names                     []string
	Size                      int64
	Pinned, InUse, Superseded bool
}

// onOneConnection runs a command by the cluster's route, and checks that all its calls shared one connection.
func (c *cluster) onOneConnection(t *testing.T, args ...string) outcome {
	t.Helper()
	containerd := c.nodes[0]
	containerd.TakeCalls()
	printed := c.devload(t, 0, append(args, c.routeFlags()...)...)
	connections := map[int64]bool{}
	for _, call := range containerd.TakeCalls() {
		connections[call.Connection] = true
	}
	if len(connections) != 1 {
		t.Errorf("devload %s used %d connections, want 1", args[0], len(connections))
	}
	return printed
}

// listBuilds returns the node's builds by their content references.
func (c *cluster) listBuilds(t *testing.T) map[image.Name]listedBuild {
	t.Helper()
	builds := map[image.Name]listedBuild{}
	for _, each := range decode[struct{ Images []listedBuild }](t, c.onOneConnection(t, "images")).Images {
		builds[each.Ref] = each
	}
	return builds
}

func TestImagesListsTheBuildsThroughTheAPI(t *testing.T) {
	t.Parallel()
	onEachNodeRoute(t, func(t *testing.T, via detect.Via) { //nolint:thelper // It is the test itself.
		c := startCluster(t, via, "node-a")
		first := c.mustLoad(t, build("one"), loaders.Loaded, 2)
		second := c.mustLoad(t, build("two"), loaders.Loaded, 1)
		c.AddDeployment("app", string(first.Ref))

		builds := c.listBuilds(t)
		if len(builds) != 2 {
			t.Errorf("got %+v, want two builds", builds)
		}
		old := builds[first.Ref]
		if old.ID != first.Nodes[0].ID.String() || !old.Superseded || !old.InUse || len(old.Names) != 0 {
			t.Errorf("got %+v, want the first build superseded, in use, and with no name", old)
		}
		current := builds[second.Ref]
		if current.ID != second.Nodes[0].ID.String() || current.Superseded || current.InUse || current.Pinned {
			t.Errorf("got %+v, want the second build current, unused, and not pinned", current)
		}
		if !slices.Equal(current.Names, []string{string(second.Name)}) || current.Size == 0 {
			t.Errorf("got %+v, want the name %s and a size", current, second.Name)
		}
	})
}

func TestPruneRemovesOnlyUnusedOldBuildsThroughTheAPI(t *testing.T) {
	t.Parallel()
	onEachNodeRoute(t, func(t *testing.T, via detect.Via) { //nolint:thelper // It is the test itself.
		c := startCluster(t, via, "node-a")
		used := c.mustLoad(t, build("one"), loaders.Loaded, 2)
		unused := c.mustLoad(t, build("two"), loaders.Loaded, 1)
		c.mustLoad(t, build("three"), loaders.Loaded, 1)
		c.AddDeployment("app", string(used.Ref))

		removed := decode[struct{ Removed []listedBuild }](t, c.onOneConnection(t, "prune")).Removed
		if len(removed) != 1 || removed[0].Ref != unused.Ref {
			t.Errorf("removed %+v, want only %s", removed, unused.Ref)
		}
		c.collectGarbage(t)
		if c.nodes[0].hasLayer(t, "two") {
			t.Error("the layer of the removed build is still on the node")
		}
		c.wantOutput(t, string(used.Ref), "one")
		c.wantOutput(t, appName, "three")
		if leases, err := c.nodes[0].Leases(t.Context()); err != nil || len(leases) > 0 {
			t.Errorf("got the leases %+v and the error %v, want none", leases, err)
		}
	})
}

func TestPinIsSetThroughTheAPIAndMovesWithTheTag(t *testing.T) {
	t.Parallel()
	onEachNodeRoute(t, func(t *testing.T, via detect.Via) { //nolint:thelper // It is the test itself.
		c := startCluster(t, via, "node-a")
		c.onOneConnection(t, "load", save(t, "one"), "--pin")
		second := c.mustLoad(t, build("two"), loaders.Loaded, 1)

		records, err := c.nodes[0].Images(t.Context())
		check(t, err)
		var pinned []string
		for _, record := range records {
			if record.Labels["io.cri-containerd.pinned"] == "pinned" {
				pinned = append(pinned, record.Name)
			}
		}
		if !slices.Equal(pinned, []string{string(second.Name)}) {
			t.Errorf("the pinned names are %v, want only %s", pinned, second.Name)
		}
		if current := c.listBuilds(t)[second.Ref]; !current.Pinned {
			t.Errorf("got %+v, want it pinned", current)
		}
		c.wantOutput(t, appName, "two")
	})
}
