//go:build linux

package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// benchCase is one row of the table.
type benchCase struct {
	name      string
	situation situation
	devload   contender
	peer      contender
	// kubeadmNodes is the size of the case's own kubeadm cluster. Zero means the lab's kind cluster.
	kubeadmNodes int
}

var cases = []benchCase{
	{"changed", topLayerChanged, devloadLoad, kindLoad, 0},
	{"unchanged", nothingChanged, devloadLoad, kindLoad, 0},
	{"first", firstLoad, devloadLoad, kindLoad, 0},
	{"changed-registry", topLayerChanged, devloadLoad, pushAndPull, 0},
	{"unchanged-registry", nothingChanged, devloadLoad, pushAndPull, 0},
	{"changed-local", topLayerChanged, devloadLocally, saveLocally, 1},
	{"changed-ssh", topLayerChanged, devloadBySSH, saveBySSH, 2},
	{"go", goEdited, devloadGo(lowerImage), koBuild(lowerImage), 0},
	{"go-busybox", goEdited, devloadGo(lab.BaseImage), koBuild(lab.BaseImage), 0},
}

// situation is the state in which a timed run finds the engine and the nodes.
// Before it is arranged, the image has been loaded once.
type situation struct {
	title      string
	rebuild    bool // The image gets a top layer that no node has seen.
	emptyNodes bool // The nodes lose every layer of the workload.
}

var (
	topLayerChanged = situation{title: "Top layer changed", rebuild: true}
	nothingChanged  = situation{title: "Nothing changed"}
	firstLoad       = situation{title: "First load", emptyNodes: true}
)

// contender is one way to put an image on every node.
type contender struct {
	title string
	image string // Its own name for the workload, so that it never gains from the other side's run.
	// setUp is optional, and not timed.
	setUp func(r *rig, ctx context.Context) (tearDown func(), err error)
	// load is timed. It returns the peak memory of its program in bytes, or 0 if it has several.
	load func(r *rig, ctx context.Context, image string) (int64, error)
	// editsGo marks a side that builds the image itself, from a Go file that was just edited.
	editsGo bool
	// settle is how long CRI may take to list the image afterwards. devload promises it at once.
	settle time.Duration
}

var (
	devloadLoad = contender{title: "devload", image: "bench/devload:dev", load: (*rig).devloadLoad}
	kindLoad    = contender{
		title: "`kind load docker-image`", image: "bench/kind:dev", load: (*rig).kindLoad, settle: 5 * time.Second,
	}
	pushAndPull = contender{
		title: "`docker push`, `crictl pull`", image: registryHost + "/bench/registry:dev",
		setUp: (*rig).startRegistry, load: (*rig).pushAndPull,
	}
)

func (r *rig) devloadLoad(ctx context.Context, image string) (int64, error) {
	return r.runAsUser(exec.CommandContext(ctx, r.devload, "load", image))
}

func (r *rig) kindLoad(ctx context.Context, image string) (int64, error) {
	return r.runAsUser(exec.CommandContext(ctx, "kind", "load", "docker-image", "--name", r.lab.Cluster.Name, image))
}

func (r *rig) pushAndPull(ctx context.Context, image string) (int64, error) {
	if err := process.Run(r.user.Adopt(r.lab.Engine.Docker(ctx, "push", image))); err != nil {
		return 0, err
	}
	var pulls errgroup.Group
	for _, node := range r.lab.Cluster.Nodes {
		pulls.Go(func() error {
			return process.Run(r.user.Adopt(r.lab.Engine.Docker(ctx, "exec", node, "crictl", "pull", image)))
		})
	}
	return 0, pulls.Wait()
}

// selectCases takes names separated by commas. None means all.
func selectCases(names string) ([]benchCase, error) {
	if names == "" {
		return cases, nil
	}
	known := make([]string, len(cases))
	for i, c := range cases {
		known[i] = c.name
	}
	var selected []benchCase
	for name := range strings.SplitSeq(names, ",") {
		i := slices.Index(known, strings.TrimSpace(name))
		if i < 0 {
			return nil, fmt.Errorf("unknown case %q; choose from %s", name, strings.Join(known, ", "))
		}
		selected = append(selected, cases[i])
	}
	return selected, nil
}
