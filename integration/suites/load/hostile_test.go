//go:build integration

package load

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// hostile would make the file "ran" if a shell read it, and clear the screen if a terminal did.
const hostile = "a';touch ran;'$(touch ran)\"`touch ran`\x1b[2J\u009b\a"

// wantHarmless runs a command with its output as text and as JSON.
func wantHarmless(p *harness.Project, status int, message string, args ...string) {
	p.T.Helper()
	for _, format := range []string{"--verbose", "--output=json"} {
		ended := p.Try(append(args, format)...).WantStatus(status)
		shown := ended.Stdout + ended.Stderr
		harness.WantText(p.T, shown, message)
		if strings.ContainsAny(shown, "\x1b\u009b\a") {
			p.T.Errorf("%q shows control codes: %q", args, shown)
		}
	}
	if _, err := os.Stat(p.Path("ran")); err == nil {
		p.T.Fatalf("%q ran its input", args)
	}
}

func TestHostileTagsAndPathsStayText(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t)
	wantHarmless(p, 2, "not an image name", "load", "app:"+hostile)
	wantHarmless(p, 2, "not an image name", "load", p.FreshArchive(), "--as", "app:"+hostile)
	wantHarmless(p, 2, "no node", "load", p.FreshArchive(), "--nodes", strings.ReplaceAll(hostile, `"`, ""))
	p.Write("tag.tar", string(imagetest.Archive("app:"+hostile, "a").Tar()))
	wantHarmless(p, 2, "needs another name", "load", "tag.tar")
	files := imagetest.Files{}
	p.Write("platform.tar", string(files.Layout(imagetest.Named(p.Image(), files.Image(hostile, "a"))).Tar()))
	wantHarmless(p, 1, "not for linux/amd64", "load", "platform.tar")
	wantHarmless(p, 1, "no such file", "load", "./"+hostile)

	// Annotations are free text, and travel to the node within the manifest.
	manifest := ocispec.Manifest{
		MediaType: ocispec.MediaTypeImageManifest, Annotations: map[string]string{"note": hostile},
		Config: files.Blob(ocispec.MediaTypeImageConfig, imagetest.Config("amd64", p.Name)),
		Layers: []ocispec.Descriptor{files.Blob(ocispec.MediaTypeImageLayer, imagetest.Layer(p.Name))},
	}
	manifest.SchemaVersion = 2
	layout := files.Layout(imagetest.Named(p.Image(), files.Blob(manifest.MediaType, imagetest.JSON(manifest)))).Tar()
	p.Write(hostile+".tar", string(layout))
	p.Load("load", hostile+".tar", "--nodes", harness.Worker()).Want(t, "loaded", 1)
	harness.WantEqual(t, "what the input made",
		harness.OnNode(t, harness.Worker(), "find / -xdev -maxdepth 2 -name ran"), "")
}

// A real API server refuses such names, so this one only pretends to be one.
func TestHostileNodesStayText(t *testing.T) {
	harness.Parallel(t)
	var nodes corev1.NodeList
	for i, labels := range []map[string]string{
		nil, {"microk8s.io/cluster": "true"}, {"minikube.k8s.io/name": "dev"}, nil, {"type": "krustlet"},
	} {
		node := corev1.Node{Status: corev1.NodeStatus{
			NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem: "linux", Architecture: "amd64", ContainerRuntimeVersion: "containerd://" + hostile,
			},
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "-oProxyCommand=touch ran"}},
		}}
		node.Name, node.Labels = hostile+strings.Repeat("n", i), labels
		if i == 0 {
			node.Spec.ProviderID = "kind://touch/" + hostile + "/ran"
		}
		nodes.Items = append(nodes.Items, node)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/api/v1/nodes":
			_, _ = w.Write(imagetest.JSON(nodes))
		case "/api/v1/namespaces/kube-system":
			_, _ = w.Write([]byte(`{"metadata": {"uid": "1"}}`))
		default:
			w.WriteHeader(http.StatusForbidden)
			_, _ = w.Write(imagetest.JSON(map[string]string{"message": hostile}))
		}
	}))
	defer server.Close()
	p := harness.EmptyProject(t).With("KUBECONFIG=kubeconfig", "DEVLOAD_ALLOW_CONTEXT=a")
	p.Write("kubeconfig", "{current-context: a, contexts: [{name: a, context: {cluster: a}}], "+
		"clusters: [{name: a, cluster: {server: '"+server.URL+"'}}]}")
	wantHarmless(p, 0, "touch ran", "detect")
	wantHarmless(p, 1, "touch ran", "doctor")
	for _, via := range []string{"auto", "exec", "kind", "ssh"} {
		wantHarmless(p, 1, "touch ran", "load", p.FreshArchive(), "--via", via)
	}
}
