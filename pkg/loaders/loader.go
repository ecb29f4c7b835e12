// Package loaders puts images on a cluster's nodes.
//
// Every route follows the same steps, on all nodes at once: probe what the node
// holds, plan, send what it lacks under the content reference, move the name,
// and verify. A failure therefore leaves the name on the image that it had.
package loaders

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// Options are the settings of a load. The zero value loads every node by its best route.
type Options struct {
	Nodes []string   // Empty means all.
	Via   detect.Via // Empty means the first route that works.
	// Platforms replace each node's own. An image is loaded for the first of them that it has.
	Platforms []ocispec.Platform
	Pin       bool // Shields the names from the kubelet's collector. A pin stays with its name.
	DryRun    bool // Probe and plan, but write nothing.
	// Allowed is asked before a cluster that is not on this machine is written to, and again
	// only if it was cancelled. Nil means no.
	Allowed   func(context.Context, *detect.Cluster) bool
	SSH       SSH
	Registry  Registry
	Wasm      Wasm
	Namespace string // For short-lived pods; empty means the context's.
	MayPrompt bool   // Lets sudo and ssh ask on the terminal.
	// StallTimeout is how long a node may make no progress; zero means a minute.
	StallTimeout time.Duration
	OnEvent      func(Event) // Optional; calls never overlap.
}

// Loader keeps the connections to a cluster's nodes.
type Loader struct {
	cluster *detect.Cluster
	options Options
	nodes   []*node
	host    *host

	stop           context.CancelFunc
	connecting     sync.WaitGroup
	loading        sync.Mutex
	emitting       sync.Mutex
	prompting      sync.Mutex
	allowing       sync.Mutex
	asked, allowed bool
	rests          rests
}

// Load puts images on the cluster's nodes. With a nil error, a pod can start from
// each image on every node that the report calls loaded or present.
func Load(ctx context.Context, cluster *detect.Cluster, images []*image.Image, options Options) (*Report, error) {
	loader, err := Connect(ctx, cluster, options)
	if err != nil {
		return nil, err
	}
	defer loader.Close()
	return loader.Load(ctx, images)
}

// Connect checks the options and starts to reach the nodes, without waiting for
// them. A node that cannot be reached shows as a failure in Load.
func Connect(ctx context.Context, cluster *detect.Cluster, options Options) (*Loader, error) {
	if options.StallTimeout = cmp.Or(options.StallTimeout, time.Minute); options.StallTimeout < 0 {
		return nil, problem.Usage.Errorf("--stall-timeout must not be negative")
	}
	if options.Via == detect.ViaKind && cluster.NodeEngine != "" {
		return nil, problem.Usage.Errorf("kind's own load always uses your default engine; leave out --via kind or --node-engine")
	}
	if options.Via == detect.ViaRegistry && options.Pin {
		return nil, problem.Usage.Errorf("what nodes pull from a registry cannot be pinned, and they can pull it again; leave --pin out")
	}
	chosen, err := chooseNodes(cluster, options.Nodes)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	l := &Loader{cluster: cluster, options: options, host: newHost(cluster), stop: stop}
	for _, each := range chosen {
		n := &node{Node: each, loader: l}
		l.nodes = append(l.nodes, n)
		if options.Via != detect.ViaRegistry {
			n.connectEarly(ctx)
		}
	}
	return l, nil
}

func chooseNodes(cluster *detect.Cluster, names []string) ([]detect.Node, error) {
	var known []string
	for _, each := range cluster.Nodes {
		known = append(known, each.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, problem.Usage.Errorf("cluster %s has no node %q; --nodes takes any of: %s", cluster.Name, name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(cluster.Nodes), func(each detect.Node) bool {
		return len(names) > 0 && !slices.Contains(names, each.Name)
	}), nil
}

// Close ends the connections.
func (l *Loader) Close() {
	l.stop()
	l.connecting.Wait()
	l.eachNode(func(_ int, n *node) { n.disconnect() })
	l.host.close()
}

func (l *Loader) namespace(api *kube.Client) string {
	return cmp.Or(l.options.Namespace, api.Namespace)
}

func (l *Loader) eachNode(do func(int, *node)) {
	var group sync.WaitGroup
	for i, n := range l.nodes {
		group.Go(func() { do(i, n) })
	}
	group.Wait()
}

// Access is the route that was proved to lead to a node, or why none does.
type Access struct {
	Node  string
	Route detect.Route
	Err   error
}

// Check waits until each node is reached and has proved who it is. It creates no
// pod: a node that only a pod can reach gets that route unproved.
func (l *Loader) Check(ctx context.Context) []Access {
	l.loading.Lock()
	defer l.loading.Unlock()
	accesses := make([]Access, len(l.nodes))
	l.eachNode(func(i int, n *node) {
		err := n.awaitEarly(ctx)
		if err == nil && n.runtime == nil {
			err = n.tryRoutes(ctx, false)
		}
		if _, ok := errors.AsType[onlyPodError](err); ok {
			accesses[i] = Access{Node: n.Name, Route: detect.Route{Via: detect.ViaPod}}
		} else if accesses[i] = (Access{Node: n.Name, Err: err}); err == nil {
			accesses[i].Route = n.route
		}
	})
	return accesses
}

// Load is like the function Load. It may be called again, and calls take turns.
// The report is never nil; one node's failure does not stop the others.
func (l *Loader) Load(ctx context.Context, images []*image.Image) (*Report, error) {
	l.loading.Lock()
	defer l.loading.Unlock()
	report := &Report{
		Cluster: ClusterReport{Type: l.cluster.Type, Name: l.cluster.Name, Context: l.cluster.Context},
		Images:  make([]ImageReport, len(images)),
	}
	for i, each := range images {
		report.Images[i] = ImageReport{Name: each.Name, ID: each.ID(), Ref: each.Ref(), Nodes: make([]NodeReport, len(l.nodes))}
		if each.Name.Tag() == "latest" && l.options.Via != detect.ViaRegistry {
			l.emit(Event{Kind: Warning, Text: fmt.Sprintf(
				"pods that name %s pull it from a registry anyway, unless they set imagePullPolicy: IfNotPresent; name %s instead",
				each.Name.Short(), each.Ref().Short())})
		}
	}
	var jobs []*job
	for position, n := range l.nodes {
		jobs = append(jobs, newJob(n, images, func(i int) *NodeReport { return &report.Images[i].Nodes[position] }))
	}
	diverted := divert(ctx, jobs, l.needsRegistry(ctx, jobs))
	items := make([][]*item, len(jobs))
	for i, j := range jobs {
		items[i] = slices.Clone(j.items)
	}
	l.run(ctx, jobs)
	l.eachNode(func(i int, _ *node) {
		jobs[i].warnOfEarlierPulls(ctx, items[i])
		jobs[i].pin(ctx, items[i])
	})
	l.throughRegistry(ctx, diverted, report)
	err := errors.Join(report.failure(), report.reachedNone())
	if err != nil && ctx.Err() != nil {
		return report, context.Cause(ctx)
	}
	return report, err
}

// stragglerGrace is how long probed nodes wait for the next, to share one read of each layer.
const stragglerGrace = time.Second

func (l *Loader) run(ctx context.Context, jobs []*job) {
	var running sync.WaitGroup
	defer running.Wait()
	probed := make(chan *job, len(jobs))
	for _, j := range jobs {
		running.Go(func() {
			j.probe(ctx)
			probed <- j
		})
	}
	for left := len(jobs); left > 0; {
		batch := gather(probed, left)
		left -= len(batch)
		running.Go(func() { l.deliver(ctx, batch) })
	}
}

func gather(probed <-chan *job, most int) []*job {
	batch := []*job{<-probed}
	for len(batch) < most {
		select {
		case j := <-probed:
			batch = append(batch, j)
		case <-time.After(stragglerGrace):
			return batch
		}
	}
	return batch
}
