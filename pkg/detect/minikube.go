package detect

import corev1 "k8s.io/api/core/v1"

// minikube's node is a container, a VM or this machine, and does not say which.
func minikube(node corev1.Node) finding {
	const label = "minikube.k8s.io/name"
	profile := node.Labels[label]
	if !plainWord.MatchString(profile) {
		return finding{}
	}
	// minikube's built-in SSH client asks for a terminal, which would mangle the archive.
	ssh := []string{"minikube", "ssh", "--profile", profile, "--node", node.Name, "--native-ssh=false", "--", "sh"}
	return finding{
		clusterType: Minikube,
		clusterName: profile,
		evidence:    nodeFact(node, "has the label %s=%s", label, profile),
		routes:      []Route{execRoute("docker", node.Name), vmRoute(node.Name, ssh...)},
	}
}
