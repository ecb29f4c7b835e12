//go:build integration

package registry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/devload/devload/integration/harness"
)

// pinned is a name as a manifest pins it, with both its tag and its digest.
func pinned(s *harness.RegistryServer, p *harness.Project, name string) string {
	p.T.Helper()
	direct := strings.Replace(name, s.Host, s.Backend, 1)
	return name + "@" + harness.Docker(p.T, "buildx", "imagetools", "inspect", "--format={{.Manifest.Digest}}", direct)
}

func cachedBlobs(p *harness.Project) []string {
	p.T.Helper()
	blobs, err := filepath.Glob(p.Path("../cache/devload/pulled-v1/blobs/sha256/*"))
	harness.Check(p.T, err)
	return blobs
}

// damageCache changes one byte of each blob that is the size of a project's dependencies, and keeps its length.
func damageCache(p *harness.Project) {
	p.T.Helper()
	for _, path := range cachedBlobs(p) {
		data := []byte(harness.ReadFile(p.T, path))
		if len(data) > harness.DependenciesSize/2 && len(data) < 2*harness.DependenciesSize {
			data[len(data)/2] ^= 1
			harness.Check(p.T, os.WriteFile(path, data, 0o600))
		}
	}
}

func TestRefillARecreatedClusterOffline(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	server, p, name := harness.StartRegistry(t, harness.RegistryOptions{}), harness.EmptyProject(t),
		harness.Unique("refilled")
	database := server.Publish(harness.NewProject(t, "database"))
	queue := pinned(server, p, server.Publish(harness.NewProject(t, "queue")))
	p.Write("devload.yaml", fmt.Sprintf("preload: [%q, %q]", database, queue))
	first, err := harness.Lab.CreateCluster(t.Context(), name, 0)
	harness.Check(t, err)
	p.With("KUBECONFIG="+first.Kubeconfig).Try("load", "--registry-plain-http").WantStatus(0, "Fetching")

	server.Stop()
	harness.Check(t, first.Delete(t.Context()))
	second, err := harness.Lab.CreateCluster(t.Context(), name, 0)
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, second.Delete(t.Context())) })
	p = p.With("KUBECONFIG=" + second.Kubeconfig)
	harness.WantEqual(t, "the warnings", p.Run("load", "--offline").Stderr, "")
	harness.WantPodsToPrint(t, second, database, "database", second.Nodes[0])
	harness.WantPodsToPrint(t, second, queue, "queue", second.Nodes[0])
}

func TestCacheOfFetchedImages(t *testing.T) {
	harness.Parallel(t)
	server, p, nodes := harness.StartRegistry(t, harness.RegistryOptions{}), harness.EmptyProject(t),
		harness.Lab.Cluster.Nodes
	third := harness.NewProject(t, "one")
	name := server.Publish(third)
	loadTo := func(node string, flags ...string) harness.Outcome {
		load := []string{"load", "registry://" + name, "--registry-plain-http", "--nodes", node}
		return p.Try(append(load, flags...)...)
	}
	loadTo(nodes[0], "--offline").WantStatus(1, "is not in the cache", "without --offline")
	server.Take("GET", "")
	loadTo(nodes[0]).WantStatus(0)
	harness.WantEqual(t, "the blobs fetched at first", server.Take("GET", "/blobs/"), 4)

	third.Say("two")
	server.Publish(third)
	loadTo(nodes[0]).WantStatus(0)
	harness.WantEqual(t, "the blobs fetched for a tag that has moved", server.Take("GET", "/blobs/"), 2)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, name, "two", nodes[0])

	damageCache(p)
	loadTo(nodes[1], "--offline").WantStatus(1, "its copy in the cache is damaged", "without --offline")
	harness.WantEqual(t, "what the node has of it",
		harness.OnNode(t, nodes[1], "ctr -n k8s.io images ls -q name=="+name), "")
	loadTo(nodes[1]).WantStatus(0, "was damaged in the cache, and is fetched again")
	harness.WantEqual(t, "the blobs fetched for the damage", server.Take("GET", "/blobs/"), 1)

	server.Stop()
	loadTo(nodes[2]).WantStatus(1, "--offline")
	p.Write("devload.yaml", "preload: ["+name+"]")
	p.Try("load", "--registry-plain-http", "--nodes", nodes[2]).
		WantStatus(0, "is taken from the cache, and may be outdated")
	harness.WantPodsToPrint(t, harness.Lab.Cluster, name, "two", nodes[1:]...)
}

func TestPreloadTakesTheEnginesCopyInAnOutage(t *testing.T) {
	harness.Parallel(t)
	var status atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "21600")
		w.WriteHeader(int(status.Load()))
	}))
	t.Cleanup(server.Close)
	third, p := harness.NewProject(t, "pulled"), harness.EmptyProject(t)
	name := server.Listener.Addr().String() + "/" + third.Name + ":1"
	third.Shell("docker build -q -t " + name + " .").WantStatus(0)
	p.Write("devload.yaml", "preload: ["+name+"]")
	load := func(args ...string) harness.Outcome {
		return p.Try(append([]string{"load", "--nodes", harness.Worker(), "-o", "json"}, args...)...)
	}

	status.Store(http.StatusForbidden)
	load().WantStatus(1, "refuses access")
	status.Store(http.StatusTooManyRequests)
	load("registry://"+name).WantStatus(1, "has a rate limit")
	load("registry://"+name, "--offline").WantStatus(1, "is not in the cache")
	harness.WantText(t, load().WantStatus(0, "is taken from the engine").Stdout, `"cached": true`)
	harness.WantText(t, load("--offline").WantStatus(0).Stdout, `"cached": true`)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, name, "pulled", harness.Worker())

	// The engine may have needed a login for it, and CI saves a part of this cache.
	kept, err := filepath.Glob(p.Path("../cache/devload/pulled-*/blobs/sha256/*"))
	harness.Check(t, err)
	harness.WantEqual(t, "the files in the cache of fetched images", len(kept), 0)
}

func TestPreloadBesideABuild(t *testing.T) {
	harness.Parallel(t)
	server, p, namespace := harness.StartRegistry(t, harness.RegistryOptions{}), harness.NewProject(t, "own"),
		harness.NewNamespace(t, "")
	database := server.Publish(harness.NewProject(t, "database"))
	p = p.InNamespace(namespace)
	p.Write("devload.yaml", "preload: ["+database+"]")
	p.Try("load", "--registry-plain-http", "--nodes", harness.Worker()).WantStatus(0, "nothing has been built yet")
	p.Run("build")
	harness.WantEqual(t, "the images of a plain load",
		len(p.Load("load", "--offline", "--nodes", harness.Worker()).Images), 2)
	harness.WantEqual(t, "the images of a named load",
		len(p.Load("load", p.Image(), "--nodes", harness.Worker()).Images), 1)

	p.Try("build", "--load", "--offline", "--nodes", harness.Lab.Cluster.Nodes[0]).WantStatus(0, "Preloaded "+database)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, database, "database", harness.Lab.Cluster.Nodes[0])

	// A rollout concerns the build, so it must not miss a workload for the database.
	failed := p.Try("load", "--offline", "--rollout").WantStatus(1, p.Image())
	harness.WantEqual(t, "whether the failure names the database", strings.Contains(failed.Stderr, database), false)

	loop := p.Dev("--registry-plain-http")
	loop.Await("Preloaded")
	queue := server.Publish(harness.NewProject(t, "queue"))
	p.Write("devload.yaml", fmt.Sprintf("preload: [%s, %s]", database, queue))
	loop.Await("Preloaded .*" + queue)
	loop.Interrupt()
	harness.WantPodsToPrint(t, harness.Lab.Cluster, queue, "queue", harness.Lab.Cluster.Nodes...)
}

func TestMissingPullTakesPinnedImages(t *testing.T) {
	harness.Parallel(t)
	server, p := harness.StartRegistry(t, harness.RegistryOptions{}), harness.EmptyProject(t)
	pinned := pinned(server, p, server.Publish(harness.NewProject(t, "pinned")))
	p.Write("pod.yaml", "{kind: Pod, spec: {containers: [{image: '"+pinned+"'}]}}")
	load := []string{"load", "--from-manifests", "pod.yaml", "--missing", "pull", "--registry-plain-http"}
	p.Run(append(load, "--nodes", harness.Lab.Cluster.Nodes[0])...)
	server.Stop()
	harness.WantEqual(t, "the warnings", p.Run(append(load, "--nodes", harness.Worker())...).Stderr, "")
	harness.WantPodsToPrint(t, harness.Lab.Cluster, pinned, "pinned", harness.Worker())
}
