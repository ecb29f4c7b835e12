//go:build integration

package integration

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/testkit/imagetest"
)

// hostile would make the file "ran" if a shell read it, and clear the screen if a terminal did.
const hostile = "a';touch ran;'$(touch ran)\"`touch ran`\x1b[2J\u009b\a"

// wantHarmless runs a command with its output as text and as JSON.
func (p *project) wantHarmless(status int, message string, args ...string) {
	p.t.Helper()
	for _, format := range []string{"--verbose", "--output=json"} {
		ended := p.try(append(args, format)...).wantStatus(status)
		shown := ended.stdout + ended.stderr
		wantText(p.t, shown, message)
		if strings.ContainsAny(shown, "\x1b\u009b\a") {
			p.t.Errorf("%q shows control codes: %q", args, shown)
		}
	}
	if _, err := os.Stat(p.path("ran")); err == nil {
		p.t.Fatalf("%q ran its input", args)
	}
}

func TestHostileTagsAndPathsStayText(t *testing.T) {
	t.Parallel()
	p := emptyProject(t)
	p.wantHarmless(2, "not an image name", "load", "app:"+hostile)
	p.wantHarmless(2, "not an image name", "load", p.freshArchive(), "--as", "app:"+hostile)
	p.wantHarmless(2, "no node", "load", p.freshArchive(), "--nodes", strings.ReplaceAll(hostile, `"`, ""))
	p.write("tag.tar", string(imagetest.Archive("app:"+hostile, "a").Tar()))
	p.wantHarmless(2, "needs another name", "load", "tag.tar")
	files := imagetest.Files{}
	p.write("platform.tar", string(files.Layout(imagetest.Named(p.image(), files.Image(hostile, "a"))).Tar()))
	p.wantHarmless(1, "not for linux/amd64", "load", "platform.tar")
	p.wantHarmless(1, "no such file", "load", "./"+hostile)

	// Annotations are free text, and travel to the node within the manifest.
	manifest := ocispec.Manifest{
		MediaType: ocispec.MediaTypeImageManifest, Annotations: map[string]string{"note": hostile},
		Config: files.Blob(ocispec.MediaTypeImageConfig, imagetest.Config("amd64", p.name)),
		Layers: []ocispec.Descriptor{files.Blob(ocispec.MediaTypeImageLayer, imagetest.Layer(p.name))},
	}
	manifest.SchemaVersion = 2
	layout := files.Layout(imagetest.Named(p.image(), files.Blob(manifest.MediaType, imagetest.JSON(manifest)))).Tar()
	p.write(hostile+".tar", string(layout))
	p.load("load", hostile+".tar", "--nodes", worker()).want(t, "loaded", 1)
	wantEqual(t, "what the input made", onNode(t, worker(), "find / -xdev -maxdepth 2 -name ran"), "")
}

// A real API server refuses such names, so this one only pretends to be one.
func TestHostileNodesStayText(t *testing.T) {
	t.Parallel()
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
	p := emptyProject(t).with("KUBECONFIG=kubeconfig", "DEVLOAD_ALLOW_CONTEXT=a")
	p.write("kubeconfig", "{current-context: a, contexts: [{name: a, context: {cluster: a}}], "+
		"clusters: [{name: a, cluster: {server: '"+server.URL+"'}}]}")
	p.wantHarmless(0, "touch ran", "detect")
	p.wantHarmless(1, "touch ran", "doctor")
	for _, via := range []string{"auto", "exec", "kind", "ssh"} {
		p.wantHarmless(1, "touch ran", "load", p.freshArchive(), "--via", via)
	}
}
