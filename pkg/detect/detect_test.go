package detect

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/engine"
)

// marks are what a product puts on its Node.
type marks struct {
	name, providerID, kubelet, system, runtime, kernel string
	labels, annotations                                map[string]string
}

func (m marks) node() corev1.Node {
	if m.runtime == "" {
		m.runtime = "containerd://2.1.0"
	}
	return corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: m.name, Labels: m.labels, Annotations: m.annotations},
		Spec:       corev1.NodeSpec{ProviderID: m.providerID},
		Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{
			KubeletVersion:          m.kubelet,
			OSImage:                 m.system,
			KernelVersion:           m.kernel,
			ContainerRuntimeVersion: m.runtime,
			OperatingSystem:         "linux",
			Architecture:            "arm64",
		}},
	}
}

// detectWith asks a server through a context that is called kind-kind, whatever the cluster is.
func detectWith(t *testing.T, handler http.HandlerFunc) (*Cluster, error) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	kubeconfig := fmt.Sprintf(`{"current-context": "kind-kind",
		"contexts": [{"name": "kind-kind", "context": {"cluster": "kind-kind"}}],
		"clusters": [{"name": "kind-kind", "cluster": {"server": %q}}]}`, server.URL)
	if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	return Detect(t.Context(), Options{Kubeconfig: path, NodeEngine: "unix://" + t.TempDir() + "/no.sock"})
}

func detectNodes(t *testing.T, kubeadmConfig bool, all ...marks) *Cluster {
	t.Helper()
	cluster, err := detectWith(t, func(w http.ResponseWriter, r *http.Request) {
		var list corev1.NodeList
		for _, m := range all {
			list.Items = append(list.Items, m.node())
		}
		if r.URL.Path != "/api/v1/nodes" && (!kubeadmConfig || !strings.HasSuffix(r.URL.Path, "/kubeadm-config")) {
			w.WriteHeader(http.StatusNotFound)
		}
		_ = json.NewEncoder(w).Encode(list)
	})
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

func automaticRoutes(node Node) string {
	var routes []string
	for _, route := range node.Routes {
		if !route.OnRequest {
			routes = append(routes, strings.TrimSuffix(string(route.Via)+"/"+route.Provider, "/"))
		}
	}
	return strings.Join(routes, " ")
}

func TestEvidenceDecidesTheType(t *testing.T) {
	const (
		k3sKubelet   = "v1.34.1+k3s1"
		docker       = "docker://28.1.0"
		dockerSocket = "/var/run/docker.sock"
		wslKernel    = "6.6.87.2-microsoft-standard-WSL2"
		ownEndpoint  = `["server","--container-runtime-endpoint","unix:///run/own.sock"]`
	)
	for _, c := range []struct {
		want, routes, socket string
		marks
	}{
		{"kind dev", "exec/podman pod", containerdSocket, marks{name: "n", providerID: "kind://podman/dev/n"}},
		{"docker-desktop desktop", "exec/docker pod", containerdSocket, marks{
			name: "n", providerID: "kind://docker/desktop/n",
		}},
		{"docker-desktop docker-desktop", "engine pod", dockerSocket, marks{
			name: "docker-desktop", system: "Docker Desktop", runtime: docker,
		}},
		{"orbstack kind-kind", "engine pod", dockerSocket, marks{
			name: "orbstack", kubelet: "v1.33.5+orb1", runtime: docker,
		}},
		{"minikube p2", "local exec/docker vm/minikube ssh pod", "/var/run/crio/crio.sock", marks{
			name: "p2", runtime: "cri-o://1.34", labels: map[string]string{"minikube.k8s.io/name": "p2"},
		}},
		{"microk8s kind-kind", "local vm/multipass ssh pod", microK8sSocket, marks{
			name: "n", labels: map[string]string{"microk8s.io/cluster": "true"},
		}},
		{"k3d my-dev", "exec/docker pod", k3sSocket, marks{
			name: "k3d-my-dev-agent-0", kubelet: k3sKubelet, system: "K3s v1.34.1+k3s1",
		}},
		{"k3s kind-kind", "local ssh pod", k3sSocket, marks{
			name: "k3d-my-dev-agent-0", kubelet: k3sKubelet, system: "Ubuntu",
		}},
		{"k3s kind-kind", "local ssh pod", "/run/own.sock", marks{
			name: "n", providerID: "k3s://n", annotations: map[string]string{"k3s.io/node-args": ownEndpoint},
		}},
		{"rancher-desktop kind-kind", "engine local vm/rdctl ssh pod", dockerSocket, marks{
			name: "lima-rancher-desktop", kubelet: k3sKubelet, runtime: docker,
		}},
		{"colima default", "local vm/colima ssh pod", containerdSocket, marks{name: "colima", kubelet: k3sKubelet}},
		{"colima work", "local vm/colima ssh pod", containerdSocket, marks{name: "colima-work", kubelet: k3sKubelet}},
		{"k3s kind-kind", "local vm/wsl.exe ssh pod", k3sSocket, marks{
			name: "pc", kubelet: k3sKubelet, kernel: wslKernel,
		}},
		{"rancher-desktop kind-kind", "local vm/rdctl ssh pod", k3sSocket, marks{
			name: "pc", kubelet: k3sKubelet, system: "Rancher Desktop WSL Distribution", kernel: wslKernel,
		}},
		{"k0s kind-kind", "local ssh pod", k0sSocket, marks{name: "n", kubelet: "v1.34.1+k0s"}},
		{"kubeadm kind-kind", "local ssh pod", containerdSocket, marks{name: "n"}},
		{"krustlet kind-kind", "local ssh", containerdSocket, marks{name: "n", runtime: "mvp"}},
	} {
		// Several of these are built on kubeadm, so its ConfigMap must not hide them.
		cluster := detectNodes(t, true, c.marks)
		node := cluster.Nodes[0]
		got := string(cluster.Type) + " " + cluster.Name
		routes := automaticRoutes(node)
		if got != c.want || routes != c.routes || node.Sockets[0] != c.socket || len(cluster.Evidence) != 1 {
			t.Errorf("got %s by %v with %s at %s; want %+v", got, cluster.Evidence, routes, node.Sockets[0], c)
		}
	}
}

func TestProductionCalledKindIsNotKind(t *testing.T) {
	cluster := detectNodes(t, false, marks{name: "kind-control-plane", providerID: "aws:///eu-west-1a/i-0abc"})
	if cluster.Type != Unknown || automaticRoutes(cluster.Nodes[0]) != "local ssh pod" {
		t.Errorf("got %+v", cluster)
	}
}

func TestKrustletInsideAnotherCluster(t *testing.T) {
	cluster := detectNodes(t, true,
		marks{name: "a", labels: map[string]string{"type": "krustlet"}},
		marks{name: "b", providerID: "kind://docker/dev/b"})
	if cluster.Type != Kind || cluster.Nodes[0].Runtime != KrustletRuntime || cluster.Nodes[1].Runtime != Containerd {
		t.Errorf("got %+v", cluster)
	}
}

func TestNamesFromTheClusterNeverBecomeOptions(t *testing.T) {
	hostile := marks{name: "-oProxyCommand=x", labels: map[string]string{"microk8s.io/cluster": "true"}}
	node := detectNodes(t, false, hostile).Nodes[0]
	if got := automaticRoutes(node); got != "local pod" {
		t.Errorf("the routes are %s", got)
	}
}

func TestWithoutNodesTheKubeconfigSuggests(t *testing.T) {
	refuse := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
	}
	for want, handler := range map[string]http.HandlerFunc{
		"may not list nodes":      refuse(http.StatusForbidden),
		"refuses the credentials": refuse(http.StatusUnauthorized),
		"not Kubernetes JSON":     func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"is busy":                 refuse(http.StatusTooManyRequests),
	} {
		_, err := detectWith(t, handler)
		message := fmt.Sprint(err)
		suggests := strings.Contains(message, "`devload load --cluster kind/kind`")
		if problem.CodeOf(err) != problem.ClusterUnreachable || !strings.Contains(message, want) || !suggests {
			t.Errorf("got %v, want %q and a suggestion", err, want)
		}
	}
}

// FuzzNode checks that no text from a Node can be read as an option, or mean anything to a shell.
func FuzzNode(f *testing.F) {
	hostileWords := []string{"n", "-oProxyCommand=x", "a;b", "$(a)", "a b", "a\nb", "a\x1b[2J", "../a", "me@a", ""}
	for _, hostile := range hostileWords {
		f.Add(hostile, "kind://docker/dev/"+hostile, "", hostile, "")
		f.Add("colima-"+hostile, "k3s://n", "", hostile, `["--container-runtime-endpoint", "unix:///a"]`)
		f.Add("k3d-"+hostile+"-agent-0", "k3s://n", "", "", "[")
		f.Add(hostile, "", "minikube.k8s.io/name", "dev", "")
		f.Add("n", "", "minikube.k8s.io/name", hostile, "")
		f.Add(hostile, "", "microk8s.io/cluster", "true", "")
	}
	more := &evidence{
		k3dContainers:    func() []engine.Container { return nil },
		hasKubeadmConfig: func() bool { return false },
	}
	ownWords := []string{"--", "--profile", "--node", "--native-ssh=false", "--user", "--exec"}
	isOwnWord := func(word string) bool { return slices.Contains(ownWords, word) }
	f.Fuzz(func(t *testing.T, name, providerID, label, value, arguments string) {
		node := marks{
			name:        name,
			providerID:  providerID,
			system:      "K3s",
			labels:      map[string]string{label: value},
			annotations: map[string]string{"k3s.io/node-args": arguments},
		}.node()
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: value}}
		var cluster Cluster
		cluster.add(node, more.recognisers())
		for _, route := range cluster.Nodes[0].Routes {
			words := route.Command
			if route.Via != ViaEngine && route.Via != ViaLocal && route.Via != ViaPod {
				words = append(slices.DeleteFunc(words, isOwnWord), route.Target)
			}
			for _, word := range words {
				if word == "" || word[0] == '-' || shellescape.Quote(word) != word || strings.ContainsAny(word, "@/") {
					t.Errorf("the route %s has the word %q", route.Via, word)
				}
			}
		}
	})
}
