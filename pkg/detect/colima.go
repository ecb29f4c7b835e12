package detect

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// colima names its node colima or colima-PROFILE, and gives k3s the VM's own containerd.
func colima(node corev1.Node) finding {
	profile, named := strings.CutPrefix(node.Name+"-", "colima-")
	profile = cmp.Or(strings.TrimSuffix(profile, "-"), "default")
	if !named || k3s(node).clusterType == "" || !plainWord.MatchString(profile) {
		return finding{}
	}
	return finding{
		clusterType: Colima, clusterName: profile, evidence: nodeFact(node, "is k3s, and has colima's form of name"),
		sockets: []string{containerdSocket, k3sSocket},
		routes:  []Route{vmRoute(node.Name, "colima", "ssh", "--profile", profile, "--", "sh")},
	}
}
