package detect

import corev1 "k8s.io/api/core/v1"

// minikube's node is a container, a VM or this machine, and does not say which.
func minikube(node corev1.Node) finding {
	const label = "minikube.k8s.io/name"
	profile := node.Labels[label]
	if !plainWord.MatchString(profile) {
		return finding{}
	}
	return finding{
		clusterType: Minikube, clusterName: profile, evidence: nodeFact(node, "has the label %s=%s", label, profile),
		routes: []Route{
			execRoute("docker", node.Name),
			// minikube's built-in client asks for a terminal, which would mangle the archive.
			vmRoute(node.Name, "minikube", "ssh", "--profile", profile, "--node", node.Name, "--native-ssh=false", "--", "sh"),
		},
	}
}
