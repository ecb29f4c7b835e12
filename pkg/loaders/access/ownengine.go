package access

import "github.com/devload/devload/pkg/detect"

// UsesOwnEngine reports whether a connected node runs its pods in this machine's Docker, so that a name which a load
// gives there is also one that the user can push.
func (n *Node) UsesOwnEngine() bool {
	connections := n.pool.Load()
	if connections == nil {
		return false
	}
	via := connections.route.Via
	return via == detect.ViaEngine || via == detect.ViaLocal && n.Runtime == detect.Docker
}
