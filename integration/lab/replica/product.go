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
	K0s            Product = "k0s"
	MicroK8s       Product = "microk8s"
	Minikube       Product = "minikube"
	Colima         Product = "colima"
	RancherDesktop Product = "rancher-desktop"
	DockerDesktop  Product = "docker-desktop" // In its kubeadm mode. Its node takes the runtime Docker.
	Unbranded      Product = "unbranded"      // Kubernetes in its usual paths, with no product's marks.
)

// layout is what differs between the nodes of products. Each trait names the
// file of the product's source, or the users' reports, that it was taken from.
type layout struct {
	node, container string
	hostname        string // Empty means the node's name.
	context         string
	versionSuffix   string
	providerID      string
	system          string // The name of its operating system. Empty leaves Debian's.
	labels          map[string]string
	annotations     map[string]string
	containerLabels map[string]string
	env             []string

	socket, root, state, config string // containerd's.
	hostsFolder                 string // containerd's config_path. Empty leaves its default.
	kubeletRoot                 string
	pause                       string
	ca                          string
	ctr, crictl                 string // Where the programs are; empty if the node lacks one.
	ownCtr                      string // Where containerd's own ctr is, besides the product's.
	foreignCtr                  string // Where the ctr of another, older containerd is.
	withoutPerl                 bool
	busybox                     bool // No Debian, and so no sshd, sudo or user but root.
}

const usualSocket = "/run/containerd/containerd.sock"

// layoutOf describes a cluster's node by its number. The first has the control plane.
func layoutOf(product Product, cluster string, number int) (layout, error) {
	l := layout{
		node: fmt.Sprintf("%s-node%d", cluster, number),
		// Unlike the node's, so that only the products that run in an engine can be found there.
		container:   fmt.Sprintf("machine-%d-of-%s", number, cluster),
		context:     cluster,
		socket:      usualSocket,
		root:        "/var/lib/containerd",
		state:       "/run/containerd",
		config:      "/etc/containerd/config.toml",
		kubeletRoot: "/var/lib/kubelet",
		pause:       "registry.k8s.io/pause:3.10.1",
		ca:          "/etc/kubernetes/pki/ca.crt",
		ctr:         "/usr/bin/ctr",
		crictl:      "/usr/bin/crictl",
	}
	switch product {
	case Unbranded:
	case Kubeadm:
		l.context = "kubernetes-admin@kubernetes"
	case K3s:
		l.asK3sOnHost()
	case K3d:
		l.asK3d(cluster, number)
	case Colima:
		l.asColima()
	case RancherDesktop:
		l.asRancherDesktop()
	case K0s:
		l.asK0s(number)
	case MicroK8s:
		l.asMicroK8s(number)
	case Minikube:
		l.asMinikube(cluster, number)
	case DockerDesktop:
		l.asDockerDesktop()
	default:
		return layout{}, fmt.Errorf("no replica of %q", product)
	}
	return l, nil
}

// asK0s follows k0sproject/k0s.
func (l *layout) asK0s(number int) {
	l.context = "Default"
	l.versionSuffix = "+k0s" // embedded-bins/kubernetes/Dockerfile
	// pkg/component/worker/containerd: utils_other.go and component_other.go.
	l.socket, l.state, l.root = "/run/k0s/containerd.sock", "/run/k0s/containerd", "/var/lib/k0s/containerd"
	l.config = "/etc/k0s/containerd.toml"
	// docs/runtime.md has users set this in a drop-in file.
	l.hostsFolder = "/etc/k0s/containerd.d/certs.d"
	// ctr is a subcommand (cmd/ctr/ctr.go), and there is no crictl.
	l.ctr, l.crictl = "/var/lib/k0s/lab/ctr", ""
	l.ca = "/var/lib/k0s/pki/ca.crt"
	if number > 0 {
		l.ca = "/run/k0s/kubelet/ca.crt" // pkg/component/worker/kubelet.go
	}
}

// asMicroK8s follows canonical/microk8s.
func (l *layout) asMicroK8s(number int) {
	const common, current = "/var/snap/microk8s/common/", "/var/snap/microk8s/current/"
	role := "microk8s-controlplane"
	l.ca = current + "certs/ca.crt"
	if number > 0 {
		role = "microk8s-worker"
		l.ca = current + "certs/ca.remote.crt" // scripts/wrappers/join.py
	}
	l.context = "microk8s"
	// The files kubelet, containerd and containerd-template.toml in microk8s-resources/default-args.
	l.labels = map[string]string{"microk8s.io/cluster": "true", "node.kubernetes.io/" + role: role}
	l.socket, l.state, l.root = common+"run/containerd.sock", common+"run/containerd", common+"var/lib/containerd"
	l.kubeletRoot = common + "var/lib/kubelet"
	l.config, l.hostsFolder = current+"args/containerd.toml", current+"args/certs.d"
	// microk8s-resources/wrappers/microk8s-ctr.wrapper; the snap has no crictl.
	l.ctr, l.crictl = "/snap/microk8s/current/bin/ctr", ""
}

// asMinikube follows kubernetes/minikube, with its Docker driver.
func (l *layout) asMinikube(profile string, number int) {
	l.node = profile
	if number > 0 {
		l.node = fmt.Sprintf("%s-m%02d", profile, number+1) // pkg/minikube/config/profile.go
	}
	l.container = l.node
	l.ca = "/var/lib/minikube/certs/ca.crt"                       // pkg/minikube/vmpath
	l.labels = map[string]string{"minikube.k8s.io/name": profile} // pkg/minikube/bootstrapper/kubeadm
	// pkg/drivers/kic/oci
	l.containerLabels = map[string]string{
		"name.minikube.sigs.k8s.io":       l.node,
		"created_by.minikube.sigs.k8s.io": "true",
	}
}

// asDockerDesktop follows what its users see in `kubectl get nodes -o wide`, since its source is closed.
func (l *layout) asDockerDesktop() {
	l.node, l.context, l.system = "docker-desktop", "docker-desktop", "Docker Desktop"
}

// nodeLabels are the product's, and those that a kubelet would add.
func (l *layout) nodeLabels() map[string]string {
	labels := map[string]string{"kubernetes.io/hostname": l.node, "kubernetes.io/os": "linux"}
	maps.Copy(labels, l.labels)
	return labels
}
