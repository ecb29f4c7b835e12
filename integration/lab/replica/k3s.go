//go:build linux

package replica

import (
	"fmt"
	"strings"
)

// This file has the layouts of k3s, and of the products that are built on it.

const (
	k3sSocket    = "/run/k3s/containerd/containerd.sock"
	k3sData      = "/var/lib/rancher/k3s/"
	k3sArguments = "k3s.io/node-args"
)

// asK3s follows k3s-io/k3s.
func (l *layout) asK3s(node, context string) {
	l.node, l.context = node, context
	l.versionSuffix = "+k3s1" // scripts/version.sh
	// pkg/cloudprovider
	l.providerID = "k3s://" + node
	l.labels = map[string]string{"node.kubernetes.io/instance-type": "k3s"}
	l.annotations = map[string]string{k3sArguments: `["server"]`} // pkg/nodeconfig
	// pkg/agent/config
	l.socket, l.state, l.root = k3sSocket, "/run/k3s/containerd", k3sData+"agent/containerd"
	l.config, l.hostsFolder = k3sData+"agent/etc/containerd/config.toml", k3sData+"agent/etc/containerd/certs.d"
	l.pause, l.ca = "docker.io/rancher/mirrored-pause:3.6", k3sData+"agent/server-ca.crt"
	// The launcher, cmd/k3s, unpacks its programs there. node/k3s.sh stands in for it.
	l.ctr, l.crictl = k3sData+"data/current/bin/ctr", k3sData+"data/current/bin/crictl"
}

// asK3sOnHost is a machine that had Docker first. There, install.sh leaves the ctr that is on PATH.
func (l *layout) asK3sOnHost() {
	l.asK3s(l.node, "default")
	l.foreignCtr = "/usr/bin/ctr"
}

// asK3d follows k3d-io/k3d, and the image of k3s-io/k3s.
func (l *layout) asK3d(cluster string, number int) {
	role, index := "server", 0
	if number > 0 {
		role, index = "agent", number-1
	}
	// k3d keeps capitals in the container's name and host name (pkg/client/cluster.go and
	// pkg/runtimes/docker/translate.go). The kubelet lowers them.
	name := fmt.Sprintf("k3d-%s-%s-%d", cluster, role, index)
	l.asK3s(strings.ToLower(name), "k3d-"+cluster)
	l.container, l.hostname, l.containerLabels = name, name, k3dLabels(cluster, role)
	// k3s's package/Dockerfile: busybox and coreutils from k3s-root with no perl, and these settings alone.
	l.busybox, l.system = true, "K3s v1.34.3+k3s1"
	l.env = []string{"CRI_CONFIG_FILE=" + k3sData + "agent/etc/crictl.yaml"}
	// In the image, ctr and crictl are links to k3s. node/k3s-image.sh stands in for it.
	l.ctr, l.crictl = "", ""
}

// k3dLabels returns the labels that k3d's pkg/types defines.
func k3dLabels(cluster, role string) map[string]string {
	return map[string]string{"app": "k3d", "k3d.cluster": cluster, "k3d.role": role}
}

// asColima follows abiosoft/colima, with the runtime containerd.
func (l *layout) asColima() {
	// The host name and the context are the profile's ID: environment/vm/lima/yaml.go and
	// environment/container/kubernetes/kubeconfig.go.
	l.asK3s("colima", "colima")
	// k3s is given the VM's own containerd: environment/container/kubernetes/k3s.go.
	l.annotations[k3sArguments] = `["server","--write-kubeconfig-mode","644",` +
		`"--container-runtime-endpoint","unix://` + usualSocket + `"]`
	l.socket, l.state, l.root = usualSocket, "/run/containerd", "/var/lib/containerd"
	l.config, l.hostsFolder = "/etc/containerd/config.toml", ""
	l.ownCtr = "/usr/local/bin/ctr"
}

// asRancherDesktop follows rancher-sandbox/rancher-desktop, with the runtime containerd.
// Its files are below pkg/rancher-desktop.
func (l *layout) asRancherDesktop() {
	l.asK3s("lima-rancher-desktop", "rancher-desktop")
	// It starts containerd itself, at k3s's socket (assets/scripts/service-k3s.initd), and from
	// another file (backend/backendHelper.ts and assets/scripts/k3s-containerd-config.toml).
	l.annotations[k3sArguments] = `["server","--container-runtime-endpoint","` + k3sSocket + `"]`
	l.config = "/etc/containerd/config.toml"
	l.withoutPerl = true // Its VM is Alpine.
}
