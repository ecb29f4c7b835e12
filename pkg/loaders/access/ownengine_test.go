package access

import (
	"context"
	"testing"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/pkg/detect"
)

type emptyStore struct{ store.Store }

func (emptyStore) List(context.Context) ([]store.Record, error) { return nil, nil }
func (emptyStore) Close()                                       {}

// A prune assumes that a node's tags are devload's own unless the inventory says that they are the user's.
func TestInventoryKnowsTheUsersOwnEngine(t *testing.T) {
	for via, want := range map[detect.Via]bool{detect.ViaEngine: true, detect.ViaLocal: true, detect.ViaSSH: false} {
		detected := &detect.Cluster{Nodes: []detect.Node{{Name: "node", Runtime: detect.Docker}}}
		cluster, err := Connect(t.Context(), detected, Options{})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(cluster.Close)
		route := detect.Route{Via: via}
		cluster.Nodes[0].pool.Store(newPool(route, &Conn{Store: emptyStore{}, route: route}))
		if got := cluster.Inventories(t.Context())[0]; got.Err != nil || got.IsUsersEngine != want {
			t.Errorf("by the route %s, got %+v, want IsUsersEngine %t", via, got, want)
		}
	}
}
