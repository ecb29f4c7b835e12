package dev

import (
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/detect"
)

// nodeWatch notices the nodes that become ready after a round has looked at the cluster.
type nodeWatch struct {
	only     []string // The user's choice of nodes. Empty means all.
	onJoined func(name string)

	mu sync.Mutex
	// known has each node that a round has covered or will cover, with its UID once that has been seen.
	// A node that is deleted and made anew keeps its name, but has lost its images.
	known map[string]string
}

// know takes the nodes that a round is about to load.
func (w *nodeWatch) know(nodes []detect.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.known == nil {
		w.known = map[string]string{}
	}
	for _, node := range nodes {
		if _, isKnown := w.known[node.Name]; !isKnown && !node.NotReady {
			w.known[node.Name] = ""
		}
	}
}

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
	<-ctx.Done() // A user who may not list nodes is not asked again until the client changes.
}

// isNew is true only once for a node.
func (w *nodeWatch) isNew(name, uid string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.known == nil {
		return false // The first round has yet to look.
	}
	before, isKnown := w.known[name]
	w.known[name] = uid
	return !isKnown || before != "" && before != uid
}

// forget is for a cluster that has been made anew, all of whose nodes the next round loads.
func (w *nodeWatch) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.known = nil
}
