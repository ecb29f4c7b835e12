package detect

import corev1 "k8s.io/api/core/v1"

func (e *evidence) kubeadm(node corev1.Node) finding {
	const annotation = "kubeadm.alpha.kubernetes.io/cri-socket" // Kubernetes 1.34 and later lack it.
	switch {
	case node.Annotations[annotation] != "":
		return finding{clusterType: Kubeadm, evidence: nodeFact(node, "has the annotation %s", annotation)}
	case e.hasKubeadmConfig():
		return finding{clusterType: Kubeadm, evidence: "the ConfigMap kube-system/kubeadm-config exists"}
	}
	return finding{}
}
