// Package transfer puts images straight into the nodes' stores, and removes them again.
//
// The steps are the same for every store, and run on all nodes at once: probe what the node
// holds, plan, commit what it lacks under the content reference, move the name, and verify.
// A failure therefore leaves the name on the image that it had.
package transfer

import (
	"context"
	"sync"
	"time"

	"github.com/devload/devload/pkg/loaders/access"
	"github.com/devload/devload/pkg/loaders/delta"
	"github.com/devload/devload/pkg/loaders/target"
)

// Options are the settings of a transfer.
type Options struct {
	Pin    bool
	DryRun bool // Probe and plan, but write nothing.
	// Delta skips the layers that a node has unpacked, and sends patches for others where that is exact and pays.
	// Without it, each node gets every blob that it lacks.
	Delta bool
	Wasm  target.WasmOptions
}

// Sender transfers images to one cluster. Its calls may overlap.
type Sender struct {
	cluster *access.Cluster
	options Options
	claims  map[*access.Node]*claims
	traffic map[*access.Node]*traffic
	acquire acquireStore
	index   *delta.Index
}

// acquireStore lends a connection to a node's store to one caller.
type acquireStore func(context.Context, *access.Node) (_ *access.Conn, release func(), _ error)

func acquireConn(ctx context.Context, node *access.Node) (*access.Conn, func(), error) {
	conn, err := node.Acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	return conn, conn.Release, nil
}

// NewSender returns a Sender for the cluster's nodes.
func NewSender(cluster *access.Cluster, options Options) *Sender {
	s := &Sender{
		cluster: cluster,
		options: options,
		claims:  map[*access.Node]*claims{},
		traffic: map[*access.Node]*traffic{},
		acquire: acquireConn,
		index:   &delta.Index{ReadOnly: options.DryRun},
	}
	for _, node := range cluster.Nodes {
		s.claims[node] = &claims{}
		s.traffic[node] = &traffic{}
	}
	return s
}

// Send gives each pending target its outcome. One node's failure does not stop the others.
func (s *Sender) Send(ctx context.Context, targets []*target.Target) {
	byNode := map[*access.Node][]*target.Target{}
	for _, each := range target.Pending(targets) {
		byNode[each.Node] = append(byNode[each.Node], each)
	}
	var running sync.WaitGroup
	defer running.Wait()
	planned := make(chan *job, len(byNode))
	for node, own := range byNode {
		running.Go(func() {
			j := &job{node: node, options: s.options, claims: s.claims[node], traffic: s.traffic[node]}
			j.start(ctx, s.acquire, s.index, own)
			planned <- j
		})
	}
	for left := len(byNode); left > 0; {
		jobs := gather(planned, left)
		left -= len(jobs)
		running.Go(func() { s.deliver(ctx, jobs) })
	}
}

// stragglerGrace is how long nodes that have their plan wait for the next, to share one read of each layer.
const stragglerGrace = time.Second

func gather(planned <-chan *job, most int) []*job {
	jobs := []*job{<-planned}
	for len(jobs) < most {
		select {
		case j := <-planned:
			jobs = append(jobs, j)
		case <-time.After(stragglerGrace):
			return jobs
		}
	}
	return jobs
}
