package detect

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// colima runs k3s on the VM's own Docker or containerd.
// It names the node, the context and the cluster entry "colima" or "colima-PROFILE".
// `colima start --hostname` gives the node any name, so the kubeconfig's names count too, but only for a k3s that does
// not use its own containerd.
func (e *evidence) colima(node corev1.Node) finding {
	asK3s := k3s(node)
	if asK3s.clusterType == "" {
		return finding{}
	}
	names := []string{node.Name}
	if usesDocker(node) || asK3s.sockets[0] == containerdSocket {
		names = append(slices.Clone(e.names), node.Name)
	}
	for _, name := range names {
		profile := colimaProfile(name)
		if profile == "" {
			continue
		}
		fact := "is k3s, and has colima's form of name"
		if colimaProfile(node.Name) == "" {
			fact = "is k3s on its machine's own runtime, as colima sets it up"
		}
		return finding{
			clusterType: Colima,
			clusterName: profile,
			evidence:    nodeFact(node, "%s", fact),
			sockets:     []string{containerdSocket, k3sSocket},
			routes:      []Route{vmRoute(node.Name, "colima", "ssh", "--profile", profile, "--", "sh")},
		}
	}
	return finding{}
}

// colimaProfile returns "" for a name that is not of colima's form.
func colimaProfile(name string) string {
	if name == "colima" {
		return "default"
	}
	profile, named := strings.CutPrefix(name, "colima-")
	if !named || !plainWord.MatchString(profile) {
		return ""
	}
	return profile
}

func usesDocker(node corev1.Node) bool {
	return strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, string(Docker)+"://")
}
