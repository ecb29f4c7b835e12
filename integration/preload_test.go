//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// publish builds a project with Docker alone, and pushes it. No node and no cache of devload's has seen it.
func (s *registryServer) publish(p *project) (name string) {
	p.t.Helper()
	path := "/" + p.name + ":1"
	p.shell(fmt.Sprintf("docker build -q -t %s . && docker push -q %[1]s && docker rmi %[1]s", s.backend+path)).
		wantStatus(0)
	return s.host + path
}

// pinned is a name as a manifest pins it, with both its tag and its digest.
func (s *registryServer) pinned(p *project, name string) string {
	p.t.Helper()
	direct := strings.Replace(name, s.host, s.backend, 1)
	return name + "@" + docker(p.t, "buildx", "imagetools", "inspect", "--format={{.Manifest.Digest}}", direct)
}

func (p *project) cachedBlobs() []string {
	p.t.Helper()
	blobs, err := filepath.Glob(p.path("../cache/devload/pulled-v1/blobs/sha256/*"))
	check(p.t, err)
	return blobs
}

// damageCache changes one byte of each blob that is the size of a project's dependencies, and keeps its length.
func (p *project) damageCache() {
	p.t.Helper()
	for _, path := range p.cachedBlobs() {
		data := []byte(readFile(p.t, path))
		if len(data) > dependenciesSize/2 && len(data) < 2*dependenciesSize {
			data[len(data)/2] ^= 1
			check(p.t, os.WriteFile(path, data, 0o600))
		}
	}
}

func TestRefillARecreatedClusterOffline(t *testing.T) {
	t.Parallel()
	server, p, name := startRegistry(t, registryOptions{}), emptyProject(t), unique("refilled")
	database := server.publish(newProject(t, "database"))
	queue := server.pinned(p, server.publish(newProject(t, "queue")))
	p.write("devload.yaml", fmt.Sprintf("preload: [%q, %q]", database, queue))
	first, err := theLab.CreateCluster(t.Context(), name, 0)
	check(t, err)
	p.with("KUBECONFIG="+first.Kubeconfig).try("load", "--registry-plain-http").wantStatus(0, "Fetching")

	server.stop()
	check(t, first.Delete(t.Context()))
	second, err := theLab.CreateCluster(t.Context(), name, 0)
	check(t, err)
	t.Cleanup(func() { check(t, second.Delete(t.Context())) })
	p = p.with("KUBECONFIG=" + second.Kubeconfig)
	wantEqual(t, "the warnings", p.run("load", "--offline").stderr, "")
	wantPodsToPrint(t, second, database, "database", second.Nodes[0])
	wantPodsToPrint(t, second, queue, "queue", second.Nodes[0])
}

func TestCacheOfFetchedImages(t *testing.T) {
	t.Parallel()
	server, p, nodes := startRegistry(t, registryOptions{}), emptyProject(t), theLab.Cluster.Nodes
	third := newProject(t, "one")
	name := server.publish(third)
	loadTo := func(node string, flags ...string) outcome {
		load := []string{"load", "registry://" + name, "--registry-plain-http", "--nodes", node}
		return p.try(append(load, flags...)...)
	}
	loadTo(nodes[0], "--offline").wantStatus(1, "is not in the cache", "without --offline")
	server.take("GET", "")
	loadTo(nodes[0]).wantStatus(0)
	wantEqual(t, "the blobs fetched at first", server.take("GET", "/blobs/"), 4)

	third.say("two")
	server.publish(third)
	loadTo(nodes[0]).wantStatus(0)
	wantEqual(t, "the blobs fetched for a tag that has moved", server.take("GET", "/blobs/"), 2)
	wantPodsToPrint(t, theLab.Cluster, name, "two", nodes[0])

	p.damageCache()
	loadTo(nodes[1], "--offline").wantStatus(1, "its copy in the cache is damaged", "without --offline")
	wantEqual(t, "what the node has of it", onNode(t, nodes[1], "ctr -n k8s.io images ls -q name=="+name), "")
	loadTo(nodes[1]).wantStatus(0, "was damaged in the cache, and is fetched again")
	wantEqual(t, "the blobs fetched for the damage", server.take("GET", "/blobs/"), 1)

	server.stop()
	loadTo(nodes[2]).wantStatus(1, "--offline")
	p.write("devload.yaml", "preload: ["+name+"]")
	p.try("load", "--registry-plain-http", "--nodes", nodes[2]).
		wantStatus(0, "is taken from the cache, and may be outdated")
	wantPodsToPrint(t, theLab.Cluster, name, "two", nodes[1:]...)
}

func TestPreloadTakesTheEnginesCopyInAnOutage(t *testing.T) {
	t.Parallel()
	var status atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "21600")
		w.WriteHeader(int(status.Load()))
	}))
	t.Cleanup(server.Close)
	third, p := newProject(t, "pulled"), emptyProject(t)
	name := server.Listener.Addr().String() + "/" + third.name + ":1"
	third.shell("docker build -q -t " + name + " .").wantStatus(0)
	p.write("devload.yaml", "preload: ["+name+"]")
	load := func(args ...string) outcome {
		return p.try(append([]string{"load", "--nodes", worker(), "-o", "json"}, args...)...)
	}

	status.Store(http.StatusForbidden)
	load().wantStatus(1, "refuses access")
	status.Store(http.StatusTooManyRequests)
	load("registry://"+name).wantStatus(1, "has a rate limit")
	load("registry://"+name, "--offline").wantStatus(1, "is not in the cache")
	wantText(t, load().wantStatus(0, "is taken from the engine").stdout, `"cached": true`)
	wantText(t, load("--offline").wantStatus(0).stdout, `"cached": true`)
	wantPodsToPrint(t, theLab.Cluster, name, "pulled", worker())

	// The engine may have needed a login for it, and CI saves a part of this cache.
	kept, err := filepath.Glob(p.path("../cache/devload/pulled-*/blobs/sha256/*"))
	check(t, err)
	wantEqual(t, "the files in the cache of fetched images", len(kept), 0)
}

func TestPreloadBesideABuild(t *testing.T) {
	t.Parallel()
	server, p, namespace := startRegistry(t, registryOptions{}), newProject(t, "own"), newNamespace(t, "")
	database := server.publish(newProject(t, "database"))
	p = p.inNamespace(namespace)
	p.write("devload.yaml", "preload: ["+database+"]")
	p.try("load", "--registry-plain-http", "--nodes", worker()).wantStatus(0, "nothing has been built yet")
	p.run("build")
	wantEqual(t, "the images of a plain load", len(p.load("load", "--offline", "--nodes", worker()).Images), 2)
	wantEqual(t, "the images of a named load", len(p.load("load", p.image(), "--nodes", worker()).Images), 1)

	p.try("build", "--load", "--offline", "--nodes", theLab.Cluster.Nodes[0]).wantStatus(0, "Preloaded "+database)
	wantPodsToPrint(t, theLab.Cluster, database, "database", theLab.Cluster.Nodes[0])

	// A rollout concerns the build, so it must not miss a workload for the database.
	failed := p.try("load", "--offline", "--rollout").wantStatus(1, p.image())
	wantEqual(t, "whether the failure names the database", strings.Contains(failed.stderr, database), false)

	loop := p.dev("--registry-plain-http")
	loop.await("Preloaded")
	queue := server.publish(newProject(t, "queue"))
	p.write("devload.yaml", fmt.Sprintf("preload: [%s, %s]", database, queue))
	loop.await("Preloaded .*" + queue)
	loop.interrupt()
	wantPodsToPrint(t, theLab.Cluster, queue, "queue", theLab.Cluster.Nodes...)
}

func TestMissingPullTakesPinnedImages(t *testing.T) {
	t.Parallel()
	server, p := startRegistry(t, registryOptions{}), emptyProject(t)
	pinned := server.pinned(p, server.publish(newProject(t, "pinned")))
	p.write("pod.yaml", "{kind: Pod, spec: {containers: [{image: '"+pinned+"'}]}}")
	load := []string{"load", "--from-manifests", "pod.yaml", "--missing", "pull", "--registry-plain-http"}
	p.run(append(load, "--nodes", theLab.Cluster.Nodes[0])...)
	server.stop()
	wantEqual(t, "the warnings", p.run(append(load, "--nodes", worker())...).stderr, "")
	wantPodsToPrint(t, theLab.Cluster, pinned, "pinned", worker())
}
