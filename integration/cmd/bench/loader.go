//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab/process"
)

// importLag is how long CRI may take to list an image after `ctr import`.
const importLag = 5 * time.Second

// bySending is for the rows that are about layers which travel, as they do to the nodes of other machines.
const bySending = "--copy=false"

// loader is one way to put images on nodes.
type loader struct {
	title string
	// prefix starts the names of its images, so that it never gains from the other side's run.
	prefix string
	nodes  []string
	load   func(ctx context.Context, names ...string) (sample, error)
	lag    time.Duration // What CRI gets to catch up. devload promises to need none.
}

func (r *rig) devloadLoader(flags ...string) loader {
	return r.devloadFrom(r.lab.Engine.Host, flags...)
}

// devloadFrom reads the images from the engine at host.
func (r *rig) devloadFrom(host string, flags ...string) loader {
	if host != r.lab.Engine.Host {
		flags = append(flags, "--node-engine", r.lab.Engine.Host)
	}
	return loader{
		title: "devload", prefix: "bench/devload", nodes: r.lab.Cluster.Nodes,
		load: func(ctx context.Context, names ...string) (sample, error) {
			cmd := r.asUser(ctx, r.devload, slices.Concat([]string{"load"}, names, flags)...)
			cmd.Env = append(cmd.Env, "DOCKER_HOST="+host)
			return timeDevload(cmd)
		},
	}
}

// devloadToWorker loads one node of the lab's cluster.
func (r *rig) devloadToWorker(flags ...string) loader {
	worker := r.lab.Cluster.Nodes[1]
	l := r.devloadLoader(append(flags, "--nodes", worker)...)
	l.nodes = []string{worker}
	return l
}

// kindOrBaseline returns the peer of a row that is measured against kind, and the trial that suits that peer.
func (r *rig) kindOrBaseline(t trial) (loader, trial) {
	if r.baseline == "" {
		return r.kindLoader(), t
	}
	return r.baselineLoader(), t.besideBaseline(littleMemory)
}

const baselineTitle = "The baseline"

// besideBaseline is the trial with another build of devload as its peer.
func (t trial) besideBaseline(more ...target) trial {
	t.maxRounds = 0 // A difference of a few percent needs many rounds.
	t.targets = append([]target{timesAsLong(1.05)}, more...)
	return t
}

func (r *rig) baselineLoader() loader {
	return loader{
		title: baselineTitle, prefix: "bench/baseline", nodes: r.lab.Cluster.Nodes,
		load: func(ctx context.Context, names ...string) (sample, error) {
			return timeProcess(r.asUser(ctx, r.baseline, append([]string{"load"}, names...)...))
		},
	}
}

func (r *rig) kindLoader() loader { return r.asKind("kind", r.lab.Cluster.Nodes) }

// asKind gives kind's command line to a program.
func (r *rig) asKind(program string, nodes []string) loader {
	args := []string{"load", "docker-image", "--name", r.lab.Cluster.Name}
	if len(nodes) < len(r.lab.Cluster.Nodes) {
		args = append(args, "--nodes", strings.Join(nodes, ","))
	}
	return loader{
		title: "`kind load docker-image`", prefix: "bench/kind", nodes: nodes, lag: importLag,
		load: func(ctx context.Context, names ...string) (sample, error) {
			return timeProcess(r.asUser(ctx, program, slices.Concat(args, names)...))
		},
	}
}

// loading is the side that loads images. It sees what prepare changes in them.
func (r *rig) loading(l loader, images []image, prepare func(ctx context.Context) error) side {
	return side{
		title: l.title, prepare: prepare,
		run: func(ctx context.Context) (sample, error) { return l.load(ctx, namesOf(images)...) },
		check: func(ctx context.Context) error {
			return onEach(l.nodes, func(node string) error {
				holdsImages := func() error { return r.checkNode(ctx, node, images) }
				if err := within(ctx, l.lag, holdsImages); err != nil || l.lag == 0 {
					return err
				}
				return r.removeImportRecords(ctx, node)
			})
		},
	}
}

// removeImportRecords removes what an import leaves, which would lengthen only the other side's probe.
func (r *rig) removeImportRecords(ctx context.Context, node string) error {
	return r.removeImages(ctx, node, func(name string) bool { return strings.HasPrefix(name, "import-") })
}

// loadingEmpty is the side whose nodes lose the image before each run, as the user loses devload's cache.
func (r *rig) loadingEmpty(l loader, loaded image) side {
	return r.loading(l, []image{loaded}, func(ctx context.Context) error {
		cache := filepath.Join(r.user.Home, ".cache/devload")
		return errors.Join(r.emptyNodes(ctx, l.nodes, loaded), os.RemoveAll(cache))
	})
}

// rebuilding is the side with count images, of which some get a top layer that no node has seen before each run.
func (r *rig) rebuilding(l loader, build builder, count, changed int) side {
	images, stale := make([]image, count), count
	return r.loading(l, images, func(ctx context.Context) error {
		var builds errgroup.Group
		builds.SetLimit(runtime.NumCPU() + 1)
		for i := range stale {
			builds.Go(func() (err error) {
				images[i], err = build(ctx, l.imageName(i))
				return err
			})
		}
		stale = changed
		return builds.Wait()
	})
}

func (l loader) imageName(number int) string {
	return l.prefix + "/app" + strconv.Itoa(number) + ":dev"
}

func within(ctx context.Context, limit time.Duration, check func() error) error {
	if limit == 0 {
		return check()
	}
	return process.Retry(ctx, limit, check)
}
