package loaders

import (
	"context"
	"sync"
	"time"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/loaders/access"
)

// A transfer puts images straight into the nodes' stores. Its steps are the same for every store, and run on all
// nodes at once: probe what the node holds, plan, commit what it lacks under the content reference, move the name,
// and verify. A failure therefore leaves the name on the image that it had.

// connection is a node's store, which one job has to itself until it calls release.
type connection struct {
	conn    *access.Conn
	store   store.Store
	release func()
}

// acquire waits for a free connection to a node. Tests replace it.
func acquire(ctx context.Context, node *access.Node) (connection, error) {
	conn, err := node.Acquire(ctx)
	if err != nil {
		return connection{}, err
	}
	return connection{conn: conn, store: conn.Store(), release: conn.Release}, nil
}

// transfer gives each pending target its status. One node's failure does not stop the others.
func (l *Loader) transfer(ctx context.Context, targets []*target) {
	byNode := map[*access.Node][]*target{}
	for _, each := range pending(targets) {
		byNode[each.node] = append(byNode[each.node], each)
	}
	var running sync.WaitGroup
	defer running.Wait()
	planned := make(chan *job, len(byNode))
	for node, own := range byNode {
		running.Go(func() {
			j := &job{loader: l, node: node, targets: own}
			j.start(ctx)
			planned <- j
		})
	}
	for left := len(byNode); left > 0; {
		jobs := gather(planned, left)
		left -= len(jobs)
		running.Go(func() { l.deliver(ctx, jobs) })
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
