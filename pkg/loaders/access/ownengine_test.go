package access_test

import (
	"context"
	"testing"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/workload/nodestate"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders/access"
)

type emptyStore struct{ store.Store }

func (emptyStore) List(context.Context) ([]store.Record, error) { return nil, nil }
func (emptyStore) Close()                                       {}

// A prune assumes that a node's tags are devload's own unless the inventory says that they are the user's.
func TestInventoryKnowsTheUsersOwnEngine(t *testing.T) {
	for via, want := range map[detect.Via]bool{detect.ViaEngine: true, detect.ViaLocal: true, detect.ViaSSH: false} {
		detected := &detect.Cluster{Nodes: []detect.Node{{Name: "node", Runtime: detect.Docker}}}
		cluster, err := access.Connect(t.Context(), detected, access.Options{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(cluster.Close)
		cluster.Nodes[0].PretendConnected(detect.Route{Via: via}, emptyStore{})
		if got := nodestate.Inventories(t.Context(), cluster)[0]; got.Err != nil || got.IsUsersEngine != want {
			t.Errorf("by the route %s, got %+v, want IsUsersEngine %t", via, got, want)
		}
	}
}
