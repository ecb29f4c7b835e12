package detect

import (
	"testing"

	"github.com/devload/devload/internal/driver/engine"
)

// recognise describes one node, as if the kubeconfig had this name for it and the engine these containers.
func recognise(m marks, name string, containers ...engine.Container) Cluster {
	more := &evidence{
		names:            []string{name},
		k3dContainers:    func() []engine.Container { return containers },
		hasKubeadmConfig: func() bool { return false },
	}
	var cluster Cluster
	cluster.add(m.node(), more.recognisers())
	return cluster
}

func TestColimaWithAnotherHostname(t *testing.T) {
	const kubelet = "v1.34.1+k3s1"
	const arguments = `["server","--container-runtime-endpoint","unix:///run/containerd/containerd.sock"]`
	external := map[string]string{"k3s.io/node-args": arguments}
	for _, c := range []struct {
		want, context string
		marks
	}{
		{"colima default", "colima", marks{name: "bench", kubelet: kubelet, annotations: external}},
		{"colima work", "colima-work", marks{name: "colima-vm", kubelet: kubelet, runtime: "docker://28.1.0"}},
		{"k3s ", "colima", marks{name: "bench", kubelet: kubelet}},
		{"k3s ", "default", marks{name: "bench", kubelet: kubelet, annotations: external}},
	} {
		cluster := recognise(c.marks, c.context)
		if got := string(cluster.Type) + " " + cluster.Name; got != c.want {
			t.Errorf("got %q, want %+v", got, c)
		}
	}
}

func TestK3dClustersThatDifferOnlyInCapitals(t *testing.T) {
	container := func(cluster string) engine.Container {
		labels := map[string]string{k3dClusterLabel: cluster}
		return engine.Container{Name: "k3d-" + cluster + "-server-0", Labels: labels}
	}
	node := marks{name: "k3d-mydev-server-0", kubelet: "v1.34.1+k3s1"}
	cluster := recognise(node, "k3d-myDev", container("MYDEV"), container("myDev"), container("other"))
	routes := cluster.Nodes[0].Routes
	hasBothRoutes := automaticRoutes(cluster.Nodes[0]) == "exec/docker exec/docker pod"
	if cluster.Name != "myDev" || !hasBothRoutes || routes[2].Target != "k3d-myDev-server-0" {
		t.Errorf("got %s with %v", cluster.Name, routes)
	}
}
