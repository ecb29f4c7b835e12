package dev

import (
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
)

// nodeWatch notices the nodes that become ready after a session has looked at the cluster.
type nodeWatch struct {
	only     []string // The user's choice of nodes. Empty means all.
	onJoined func(name string)
	clients  chan *kube.Client // It holds the newest client, until run takes that.

	mu sync.Mutex
	// known has each node that a session has covered or will cover, with its UID once that has been seen.
	// A node that is deleted and made anew keeps its name, but has lost its images.
	known map[string]string
}

func newNodeWatch(only []string, onJoined func(name string)) *nodeWatch {
	return &nodeWatch{only: only, onJoined: onJoined, clients: make(chan *kube.Client, 1)}
}

// know takes a new session's client, and the nodes that it will load.
func (w *nodeWatch) know(api *kube.Client, nodes []detect.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-w.clients:
	default:
	}
	w.clients <- api
	if w.known == nil {
		w.known = map[string]string{}
	}
	for _, node := range nodes {
		if _, isKnown := w.known[node.Name]; !isKnown && !node.NotReady {
			w.known[node.Name] = ""
		}
	}
}

// run follows the nodes with each client in turn, until ctx ends.
func (w *nodeWatch) run(ctx context.Context) {
	ctx = event.Drop(ctx, event.Waiting) // A server that fails in the background is no news.
	var following sync.WaitGroup
	defer following.Wait()
	for stop := func() {}; ; {
		select {
		case api := <-w.clients:
			stop()
			current, cancel := context.WithCancel(ctx)
			stop = cancel
			following.Go(func() {
				defer cancel()
				w.follow(current, api)
			})
		case <-ctx.Done():
			return
		}
	}
}

// follow ends early for a user who may not list nodes.
func (w *nodeWatch) follow(ctx context.Context, api *kube.Client) {
	wait := kube.Wait{On: []kube.Subject{kube.Nodes.Matching("", kube.Selector{})}, Background: true}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	api.Follow(watching, wait, func() error {
		nodes, err := kube.Nodes.List(ctx, api, "", kube.Selector{})
		if apierrors.IsForbidden(err) {
			stop()
		}
		for _, node := range nodes {
			isChosen := len(w.only) == 0 || slices.Contains(w.only, node.Name)
			if isChosen && kube.NodeIsReady(node) && w.isNew(node.Name, string(node.UID)) {
				w.onJoined(node.Name)
			}
		}
		return err
	})
}

// isNew is true only once for a node.
func (w *nodeWatch) isNew(name, uid string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.known == nil {
		return false // The first session has yet to look.
	}
	before, isKnown := w.known[name]
	w.known[name] = uid
	return !isKnown || before != "" && before != uid
}

// forget is for a cluster that has been made anew, all of whose nodes the next session loads.
func (w *nodeWatch) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.known = nil
}
