package access

import (
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
)

// k3s and RKE2 have Spegel built in. Their pkg/spegel/spegel.go labels the Node, and writes a key on it.
var (
	spegelLabels = []string{"p2p.k3s.cattle.io/enabled", "p2p.rke2.cattle.io/enabled"}
	spegelKeys   = []string{
		"/var/lib/rancher/k3s/agent/containerd/peer.key", "/var/lib/rancher/rke2/agent/containerd/peer.key",
	}
)

// RunsSpegel reports whether the node offers its blobs to the other nodes through Spegel.
// If Spegel was installed from its chart, its own image is among the node's names.
func (n *Node) RunsSpegel(conn *Conn, names map[string]digest.Digest) bool {
	for name := range names {
		if strings.Contains(name, "/spegel-org/spegel") {
			return true
		}
	}
	hasLabel := func(label string) bool { return n.Labels[label] == "true" }
	hasKey := func(key string) bool { return conn.shell != nil && slices.Contains(conn.shell.machine.Found, key) }
	return slices.ContainsFunc(spegelLabels, hasLabel) || slices.ContainsFunc(spegelKeys, hasKey)
}
