//go:build integration

package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/replica"
)

// desktopEngine stands in for Docker Desktop's socket, in front of a real engine, and returns its address.
// Its source is closed, so these traits are from its users' reports:
//   - Listings lack containers with the label of the namespace kube-system (docker/for-mac#3848), and
//     sandboxes (docker/cli#2446). A container can still be reached by its ID.
//   - Listings lack the nodes of its kind cluster, though `docker exec desktop-control-plane` works.
//   - `docker info` gives the name docker-desktop and the system Docker Desktop.
func desktopEngine(t *testing.T, engine *lab.Engine, kindCluster string) string {
	t.Helper()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "docker"})
	proxy.Transport = &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(engine.Host, "unix://"))
	}}
	proxy.ModifyResponse = func(response *http.Response) error {
		switch path := response.Request.URL.Path; {
		case strings.HasSuffix(path, "/containers/json"):
			return editBody(response, func(body []byte) ([]byte, error) {
				return withoutSystemContainers(body, kindCluster)
			})
		case strings.HasSuffix(path, "/info"):
			return editBody(response, asDesktopInfo)
		}
		return nil
	}
	socket := "/run/" + unique("desktop")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", socket)
	check(t, err)
	server := &http.Server{Handler: proxy}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { check(t, server.Close()) })
	return "unix://" + socket
}

func withoutSystemContainers(listing []byte, kindCluster string) ([]byte, error) {
	var containers []json.RawMessage
	if err := json.Unmarshal(listing, &containers); err != nil {
		return nil, err
	}
	return json.Marshal(slices.DeleteFunc(containers, func(described json.RawMessage) bool {
		var container struct{ Labels map[string]string }
		_ = json.Unmarshal(described, &container) // It is part of what has just been read.
		return container.Labels["io.kubernetes.pod.namespace"] == "kube-system" ||
			container.Labels["io.kubernetes.docker.type"] == "podsandbox" ||
			container.Labels["io.x-k8s.kind.cluster"] == kindCluster
	}))
}

func asDesktopInfo(body []byte) ([]byte, error) {
	var info map[string]json.RawMessage
	if err := json.Unmarshal(body, &info); err != nil {
		return nil, err
	}
	info["Name"], info["OperatingSystem"] = json.RawMessage(`"docker-desktop"`), json.RawMessage(`"Docker Desktop"`)
	return json.Marshal(info)
}

func TestDockerDesktopInKubeadmMode(t *testing.T) {
	t.Parallel()
	engine, err := theLab.StartEngine(t.Context(), lab.EngineOptions{})
	check(t, err)
	t.Cleanup(func() { check(t, engine.Stop()) })
	r := startReplica(t, replica.Options{
		Product: replica.DockerDesktop,
		Nodes:   []replica.NodeOptions{{Runtime: replica.Docker, Engine: engine}},
	})
	node := r.Nodes[0]
	user := newProject(t, "").with("KUBECONFIG="+r.Kubeconfig, "DOCKER_HOST="+desktopEngine(t, engine, "desktop"))
	buildAndLoad := func(t *testing.T, message string) {
		t.Helper()
		p := user.in(t)
		p.say(message)
		p.run("build")
		ref := p.load("load").want(t, "present", 0).Images[0].Ref
		wantEqual(t, "the message", containers(node, "docker")(t, node.Name, ref)(), message)
	}

	t.Run("before its first pod", func(t *testing.T) { buildAndLoad(t, "early") })

	// This is what its kubelet would do for a new cluster, which has only the pods of kube-system.
	eventually(t, func() error {
		return r.Kubectl(t.Context(), "-n", "kube-system", "get", "serviceaccount", "default").Run()
	})
	apply(t, r, "{apiVersion: v1, kind: Pod, metadata: {name: coredns, namespace: kube-system}, "+
		"spec: {nodeName: "+node.Name+", containers: [{name: main, image: dns}]}}")
	uid := kubectl(t, r, "-n", "kube-system", "get", "pod", "coredns", "--output=jsonpath={.metadata.uid}")
	id := output(t, engine.Docker(t.Context(), "run", "--detach", "--network=none", "--stop-signal=KILL",
		"--label", "io.kubernetes.pod.uid="+uid, "--label", "io.kubernetes.pod.namespace=kube-system",
		lab.BaseImage, "sleep", "600"))
	kubectl(t, r, "-n", "kube-system", "patch", "pod", "coredns", "--subresource=status", "--type=merge", "--patch",
		fmt.Sprintf(`{"status": {"containerStatuses": [{"name": "main", "containerID": "docker://%s"}]}}`, id))

	t.Run("with only hidden containers", func(t *testing.T) {
		wantEqual(t, "the listing", output(t, user.program("docker", "ps", "--quiet", "--filter", "id="+id)), "")
		buildAndLoad(t, "hidden")
		wantEqual(t, "the type", user.in(t).detect().Type, "docker-desktop")
	})
	t.Run("from another Desktop", func(t *testing.T) {
		p := emptyProject(t).
			with("KUBECONFIG="+r.Kubeconfig, "DOCKER_HOST="+desktopEngine(t, &theLab.Engine, "desktop"))
		p.refused("not-allowed", "load", p.freshArchive()).wantStatus(1, "route engine:", "runs none of its pods")
		p.try("registry", "up").wantStatus(1, "route engine:", "runs none of its pods", "may be production")
	})
}

func TestDockerDesktopInKindMode(t *testing.T) {
	t.Parallel()
	cluster := theLab.Cluster
	p := emptyProject(t).with("DOCKER_HOST=" + desktopEngine(t, &theLab.Engine, cluster.Name))
	wantEqual(t, "the listing", output(t, p.program("docker", "ps", "--quiet", "--filter", "name="+worker())), "")

	byContext := p.withNodesRewritten(cluster.Kubeconfig, "kind://docker/"+cluster.Name+"/", "kind://docker/desktop/")
	wantEqual(t, "the type", byContext.detect().Type, "docker-desktop")
	loadsAndStarts(t, byContext, cluster, worker())

	byName := p.load("load", p.freshArchive(), "--cluster", "kind/"+cluster.Name).want(t, "loaded", 1)
	wantEqual(t, "the number of nodes", len(byName.Images[0].Nodes), len(cluster.Nodes))
}
