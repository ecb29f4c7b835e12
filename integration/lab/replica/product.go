//go:build linux

package replica

import (
	"fmt"
	"maps"
)

// Product is what a replica imitates.
type Product string

// The products. Only Kubeadm is made by the genuine program.
const (
	Kubeadm        Product = "kubeadm"
	K3s            Product = "k3s"
	K3d            Product = "k3d"
	MicroK8s       Product = "microk8s"
	Minikube       Product = "minikube"
	Colima         Product = "colima"
	RancherDesktop Product = "rancher-desktop"
	Unbranded      Product = "unbranded" // Kubernetes in its usual paths, with no product's marks.
)

// layout is all that tells one product's node from another's.
type layout struct {
	node, container string
	context         string
	versionSuffix   string
	providerID      string
	labels          map[string]string
	annotations     map[string]string
	containerLabels map[string]string
	env             []string

	socket, root, state, config string // containerd's.
	pause                       string
	ca                          string
	ctr, crictl                 string // Where the programs are; empty if the node lacks one.
	busybox                     bool   // No Debian, and so no sshd, sudo or user but root.
}

const (
	usualSocket = "/run/containerd/containerd.sock"
	k3sSocket   = "/run/k3s/containerd/containerd.sock"
)

// layoutOf describes a cluster's node by its number. The first has the control plane.
func layoutOf(product Product, cluster string, number int) (layout, error) {
	l := layout{
		node: fmt.Sprintf("%s-node%d", cluster, number),
		// Unlike the node's, so that only the products that run in an engine can be found there.
		container: fmt.Sprintf("machine-%d-of-%s", number, cluster),
		context:   cluster,
		socket:    usualSocket, root: "/var/lib/containerd", state: "/run/containerd", config: "/etc/containerd/config.toml",
		pause: "registry.k8s.io/pause:3.10.1", ca: "/etc/kubernetes/pki/ca.crt", ctr: "/usr/bin/ctr", crictl: "/usr/bin/crictl",
	}
	switch product {
	case Unbranded:
	case Kubeadm:
		l.context = "kubernetes-admin@kubernetes"
	case K3s:
		l.asK3s(l.node, "default")
	case K3d:
		l.asK3d(cluster, number)
	case Colima:
		l.asK3s("colima", "colima")
		l.socket, l.state, l.ctr = usualSocket, "/run/containerd", "/usr/local/bin/ctr"
		l.root, l.config = "/var/lib/containerd", "/etc/containerd/config.toml"
		l.annotations[k3sArguments] = `["server","--container-runtime-endpoint","unix://` + usualSocket + `"]`
	case RancherDesktop:
		l.asK3s("lima-rancher-desktop", "rancher-desktop")
	case MicroK8s:
		l.asMicroK8s(number)
	case Minikube:
		l.asMinikube(cluster, number)
	default:
		return layout{}, fmt.Errorf("no replica of %q", product)
	}
	return l, nil
}

const k3sArguments = "k3s.io/node-args"

func (l *layout) asK3s(node, context string) {
	const data = "/var/lib/rancher/k3s/"
	l.node, l.context, l.versionSuffix, l.providerID = node, context, "+k3s1", "k3s://"+node
	l.labels = map[string]string{"node.kubernetes.io/instance-type": "k3s"}
	l.annotations = map[string]string{k3sArguments: `["server"]`}
	l.socket, l.state = k3sSocket, "/run/k3s/containerd"
	l.root, l.config = data+"agent/containerd", data+"agent/etc/containerd/config.toml"
	l.pause, l.ca = "docker.io/rancher/mirrored-pause:3.6", data+"agent/server-ca.crt"
	l.ctr, l.crictl = data+"data/current/bin/ctr", data+"data/current/bin/crictl"
}

func (l *layout) asK3d(cluster string, number int) {
	role, index := "server", 0
	if number > 0 {
		role, index = "agent", number-1
	}
	l.asK3s(fmt.Sprintf("k3d-%s-%s-%d", cluster, role, index), "k3d-"+cluster)
	l.container, l.containerLabels = l.node, k3dLabels(cluster, role)
	l.ctr, l.crictl, l.busybox = "/bin/ctr", "/bin/crictl", true
	// k3s compiles these defaults into its ctr and crictl.
	l.env = []string{"CONTAINERD_ADDRESS=" + k3sSocket, "CONTAINERD_NAMESPACE=k8s.io", "CONTAINER_RUNTIME_ENDPOINT=unix://" + k3sSocket}
}

func k3dLabels(cluster, role string) map[string]string {
	return map[string]string{"app": "k3d", "k3d.cluster": cluster, "k3d.role": role}
}

func (l *layout) asMicroK8s(number int) {
	const common, current = "/var/snap/microk8s/common/", "/var/snap/microk8s/current/"
	role := "microk8s-controlplane"
	if number > 0 {
		role = "microk8s-worker"
	}
	l.context = "microk8s"
	l.labels = map[string]string{"microk8s.io/cluster": "true", "node.kubernetes.io/" + role: role}
	l.socket, l.state, l.root = common+"run/containerd.sock", common+"run/containerd", common+"var/lib/containerd"
	l.config, l.ca = current+"args/containerd.toml", current+"certs/ca.crt"
	l.ctr, l.crictl = "/snap/microk8s/current/bin/ctr", ""
}

func (l *layout) asMinikube(profile string, number int) {
	if l.node = profile; number > 0 {
		l.node = fmt.Sprintf("%s-m%02d", profile, number+1)
	}
	l.container, l.ca = l.node, "/var/lib/minikube/certs/ca.crt"
	l.labels = map[string]string{"minikube.k8s.io/name": profile}
	l.containerLabels = map[string]string{"name.minikube.sigs.k8s.io": l.node, "created_by.minikube.sigs.k8s.io": "true"}
}

// nodeLabels are the product's, and those that a kubelet would add.
func (l *layout) nodeLabels() map[string]string {
	labels := map[string]string{"kubernetes.io/hostname": l.node, "kubernetes.io/os": "linux"}
	maps.Copy(labels, l.labels)
	return labels
}
