package contract

import (
	"context"
	"os"
	"runtime"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/testkit/containerdtest"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/loaders"
	"github.com/devload/devload/pkg/loaders/access"
)

// podsSuffix follows a socket's path in the name of the file that the crictl of these tests prints.
const podsSuffix = ".pods"

// cluster is a test's own cluster, with what devload is told about it.
type cluster struct {
	*kubetest.Cluster
	via      detect.Via
	detected *detect.Cluster
	nodes    []node
}

type node struct {
	*containerdtest.Server
	name string
}

// onEachNodeRoute runs a test on the socket of this machine, and through the tunnel in a VM's shell.
func onEachNodeRoute(t *testing.T, test func(t *testing.T, via detect.Via)) {
	t.Helper()
	for _, via := range []detect.Via{detect.ViaLocal, detect.ViaVM} {
		t.Run(string(via), func(t *testing.T) {
			t.Parallel()
			test(t, via)
		})
	}
}

// startCluster returns a cluster whose nodes the route leads to. With ViaLocal and ViaVM, they count as on this
// machine. With ViaSSH and ViaRegistry, they count as remote.
func startCluster(t *testing.T, via detect.Via, nodeNames ...string) *cluster {
	t.Helper()
	switch {
	case via == detect.ViaLocal && runtime.GOOS != "linux":
		t.Skip("only a Linux machine can be a node itself")
	case via == detect.ViaVM, via == detect.ViaSSH:
		needShell(t)
	}
	c := &cluster{Cluster: kubetest.Start(t), via: via}
	c.detected = &detect.Cluster{
		Type:       detect.K3s,
		Name:       kubetest.Context,
		Kubeconfig: c.Kubeconfig,
		Context:    kubetest.Context,
		Server:     c.Server,
	}
	for _, name := range nodeNames {
		c.addNode(t, name)
	}
	return c
}

// addNode describes a node twice: as a detect.Node for the library, and as a Node object for the command line.
// It is a k3s node, since k3s is the type that names its socket. No socket of this machine is then ever tried.
func (c *cluster) addNode(t *testing.T, name string) {
	t.Helper()
	containerd := containerdtest.Start(t)
	described := detect.Node{
		Name:     name,
		Hostname: name,
		Platform: ocispec.Platform{OS: "linux", Architecture: "amd64"},
		Runtime:  detect.Containerd,
		Sockets:  []string{containerd.Socket},
	}
	object := k3sNode(name, containerd.Socket)
	switch c.via {
	case detect.ViaLocal:
		hostname, err := os.Hostname()
		check(t, err)
		described.Hostname = hostname
		described.Addresses = []string{"127.0.0.1"}
		described.Routes = []detect.Route{{Via: detect.ViaLocal}}
		object.Status.Addresses = []corev1.NodeAddress{
			{Type: corev1.NodeHostName, Address: hostname},
			{Type: corev1.NodeInternalIP, Address: "127.0.0.1"},
		}
	case detect.ViaVM:
		command := []string{"rdctl", "shell", "sh"}
		described.Routes = []detect.Route{{Via: detect.ViaVM, Provider: "rdctl", Target: name, Command: command}}
		object.Status.NodeInfo.OSImage = "Rancher Desktop"
	default:
		described.Routes = []detect.Route{{Via: detect.ViaSSH, Target: name}, {Via: detect.ViaPod}}
	}
	podUID := c.AddNode(t, object, containerd)
	listPodForCrictl(t, containerd, podUID)
	c.detected.Nodes = append(c.detected.Nodes, described)
	c.nodes = append(c.nodes, node{Server: containerd, name: name})
}

func k3sNode(name, socket string) corev1.Node {
	arguments := imagetest.JSON([]string{"server", "--container-runtime-endpoint", socket})
	annotations := map[string]string{"k3s.io/node-args": string(arguments)}
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
		Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{
			OperatingSystem:         "linux",
			Architecture:            "amd64",
			KubeletVersion:          "v1.33.1+k3s1",
			ContainerRuntimeVersion: "containerd://2.4.2",
		}},
	}
}

func listPodForCrictl(t *testing.T, containerd *containerdtest.Server, podUID string) {
	t.Helper()
	listing := `{"items": [{"metadata": {"uid": "` + podUID + `"}}]}`
	check(t, os.WriteFile(containerd.Socket+podsSuffix, []byte(listing), 0o600))
}

// options are the least that a load by the cluster's route needs.
func (c *cluster) options() loaders.Options {
	if c.via != detect.ViaRegistry {
		return loaders.Options{}
	}
	return loaders.Options{
		Options:  access.Options{Via: detect.ViaRegistry, Allowed: allow},
		Registry: loaders.Registry{Push: c.Registry.Host},
	}
}

func allow(context.Context, *detect.Cluster) bool { return true }

func (c *cluster) connect(t *testing.T, options loaders.Options) *loaders.Loader {
	t.Helper()
	loader, err := loaders.Connect(t.Context(), c.detected, options)
	check(t, err)
	t.Cleanup(loader.Close)
	return loader
}

// podImage is the name by which pods get the image that was loaded as appName.
func (c *cluster) podImage() string {
	if c.via == detect.ViaRegistry {
		return c.Registry.Host + "/" + appName
	}
	return appName
}

// wantOutput starts a container on each node. It does not wait for CRI, since a load must have done that.
func (c *cluster) wantOutput(t *testing.T, image, want string) {
	t.Helper()
	policy := corev1.PullNever
	if c.via == detect.ViaRegistry {
		policy = corev1.PullAlways
	}
	for _, each := range c.nodes {
		got, err := c.Run(t.Context(), each.name, image, policy)
		if err != nil || got != want {
			t.Errorf("on %s, a container of %s gives %q and the error %v, want %q", each.name, image, got, err, want)
		}
	}
}

// collectGarbage lets CRI catch up, and then runs each node's collector.
func (c *cluster) collectGarbage(t *testing.T) {
	t.Helper()
	for _, each := range c.nodes {
		each.SyncCRI(t.Context())
		check(t, each.CollectGarbage(t.Context()))
	}
}

// wantNoWrites checks the API server from the start, and the rest since their logs were last taken.
func (c *cluster) wantNoWrites(t *testing.T) {
	t.Helper()
	if writes := c.Writes(); len(writes) > 0 {
		t.Errorf("the API server got %v", writes)
	}
	if writes := c.Registry.TakeWrites(); len(writes) > 0 {
		t.Errorf("the registry got %v", writes)
	}
	for _, each := range c.nodes {
		wantNoWritesTo(t, each.Server)
	}
}

func wantNoWritesTo(t *testing.T, containerd *containerdtest.Server) {
	t.Helper()
	for _, call := range containerd.TakeCalls() {
		if call.IsWrite() {
			t.Errorf("containerd got the call %s", call.Method)
			return
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
