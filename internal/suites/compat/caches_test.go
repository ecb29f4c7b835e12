//go:build linux

package compat

// This file tests the caches that d61e2fc was the first release to keep.

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/testkit/containerdtest"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/pkg/loaders"
)

const nodeName = "node"

// newUserWithNode gives a new user a cluster whose only node is a containerd inside the test.
// It is a k3s node, since k3s names its socket, and so no socket of this machine is tried.
func newUserWithNode(t *testing.T) (user, *kubetest.Cluster) {
	t.Helper()
	cluster, containerd := kubetest.Start(t), containerdtest.Start(t)
	hostname, err := os.Hostname()
	must(t, err)
	arguments := imagetest.JSON([]string{"server", "--container-runtime-endpoint", containerd.Socket})
	annotations := map[string]string{"k3s.io/node-args": string(arguments)}
	cluster.AddNode(t, corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName, Annotations: annotations},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeHostName, Address: hostname},
				{Type: corev1.NodeInternalIP, Address: "127.0.0.1"},
			},
			NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem: "linux", Architecture: "amd64",
				KubeletVersion: "v1.33.1+k3s1", ContainerRuntimeVersion: "containerd://2.4.2",
			},
		},
	}, containerd)
	u := newUser(t, allowedUID) // It comes last, since its TMPDIR is too long for a socket's path.
	t.Setenv("KUBECONFIG", cluster.Kubeconfig)
	return u, cluster
}

func onlyImage(t *testing.T, printed []byte) loaders.ImageReport {
	t.Helper()
	var report loaders.Report
	must(t, json.Unmarshal(printed, &report))
	if len(report.Images) != 1 {
		t.Fatalf("got %s, want one image", printed)
	}
	return report.Images[0]
}

func wantOutput(t *testing.T, cluster *kubetest.Cluster, loaded loaders.ImageReport, want string) {
	t.Helper()
	got, err := cluster.Run(t.Context(), nodeName, string(loaded.Name), corev1.PullNever)
	must(t, err)
	wantEqual(t, "the container's output", got, want)
}

const pulledMessage = "from the registry"

// writePullFixtures has the released binary load an image from a registry, which then stops.
func writePullFixtures(t *testing.T) {
	t.Helper()
	u, _ := newUserWithNode(t)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	name := server.Listener.Addr().String() + "/db:1"
	made, err := crane.Image(map[string][]byte{"file": []byte(pulledMessage)})
	must(t, err)
	config, err := made.ConfigFile()
	must(t, err)
	made, err = mutate.ConfigFile(made, &v1.ConfigFile{OS: "linux", Architecture: "amd64", RootFS: config.RootFS})
	must(t, err)
	must(t, crane.Push(made, name))

	printed := u.runReleased(t, "load", "registry://"+name, "--via=local", "-o", "json")
	writeFile(t, secondRelease.fixture("pull.json"), printed)
	secondRelease.keep(t, "pulled", u.inCache("pulled-v1"))
}

func TestPulledImageLoadsOffline(t *testing.T) {
	secondRelease.rewrite(t, writePullFixtures)
	u, cluster := newUserWithNode(t)
	t.Chdir(u.project)
	pulled := onlyImage(t, readFile(t, secondRelease.fixture("pull.json")))
	load := []string{"load", "registry://" + string(pulled.Name), "--offline", "--via=local", "-o", "json"}
	devload(t, 1, load...)

	secondRelease.restore(t, "pulled", u.inCache("pulled-v1"))
	loaded := onlyImage(t, devload(t, 0, load...))
	wantEqual(t, "the ID", loaded.ID, pulled.ID)
	wantOutput(t, cluster, loaded, pulledMessage)
}

// largeImage saves an image whose only layer is worth a delta. One message always gives the same layer.
func largeImage(t *testing.T, message string) (archive string) {
	t.Helper()
	// Noise keeps the layer large when it is compressed.
	dependencies := make([]byte, 2<<20)
	for at := 0; at < len(dependencies)/16; at += sha256.Size {
		noise := sha256.Sum256(fmt.Append(nil, at))
		copy(dependencies[at:], noise[:])
	}
	layer := imagetest.Files{"dependencies": dependencies, "file": []byte(message)}.Tar()
	files := imagetest.Files{}
	return imagetest.Save(t, files.Layout(imagetest.Named("app:dev", files.ImageOfTars("amd64", layer))).Tar())
}

func writeLayerFixture(t *testing.T) {
	t.Helper()
	u, _ := newUserWithNode(t)
	u.runReleased(t, "load", largeImage(t, "before"), "--via=local")
	secondRelease.keep(t, "layers", u.inCache("layers-v1"))
}

func TestDeltaIsMadeFromTheStoredLayerIndex(t *testing.T) {
	secondRelease.rewrite(t, writeLayerFixture)
	// Without an index the layer goes whole, which shows that the delta has no other source.
	for hasIndex, wantDeltas := range map[bool]int{false: 0, true: 1} {
		t.Run(fmt.Sprint("index=", hasIndex), func(t *testing.T) {
			u, cluster := newUserWithNode(t)
			t.Chdir(u.project)
			devload(t, 0, "load", largeImage(t, "before"), "--via=local")
			must(t, os.RemoveAll(u.inCache("")))
			if hasIndex {
				secondRelease.restore(t, "layers", u.inCache("layers-v1"))
			}

			printed := devload(t, 0, "load", largeImage(t, "after"), "--via=local", "-o", "json")
			for _, field := range []string{"layersPatched", "filesPatched"} {
				got := strings.Count(string(printed), fmt.Sprintf("%q: 1", field))
				wantEqual(t, field, got, wantDeltas)
			}
			wantOutput(t, cluster, onlyImage(t, printed), "after")
		})
	}
}

const (
	// requiredRepository is never asked: git is redirected while the fixture is written, and later `sync` is off.
	requiredRepository = "https://git.invalid/base.git"
	skaffoldHeader     = "apiVersion: skaffold/v4beta11\nkind: Config\n"
	requiringFile      = skaffoldHeader + "requires: [{git: {repo: '" + requiredRepository + "', sync: false}}]\n"
	requiredFile       = skaffoldHeader + "build: {artifacts: [{image: server, ko: {fromImage: scratch}}]}\n"
)

var buildRequired = []string{"build", "-f", "skaffold.yaml", "--platform=linux/amd64", "-o", "json"}

func newUserOfSkaffold(t *testing.T) user {
	t.Helper()
	u := newUser(t, allowedUID)
	writeFile(t, filepath.Join(u.project, "skaffold.yaml"), requiringFile)
	writeFile(t, filepath.Join(u.programs, "go"), fakeGo)
	return u
}

// renameInCheckout is needed because git commits no folder that is named .git.
func renameInCheckout(t *testing.T, gitCache, from, to string) {
	t.Helper()
	checkouts, err := filepath.Glob(filepath.Join(gitCache, "*"))
	must(t, err)
	wantEqual(t, "the number of checkouts", len(checkouts), 1)
	must(t, os.Rename(filepath.Join(checkouts[0], from), filepath.Join(checkouts[0], to)))
}

func writeGitFixture(t *testing.T) {
	t.Helper()
	u, origin := newUserOfSkaffold(t), t.TempDir()
	writeFile(t, filepath.Join(origin, "skaffold.yaml"), requiredFile)
	writeFile(t, filepath.Join(u.home, ".gitconfig"), fmt.Sprintf("[url %q]\ninsteadOf = %s\n"+
		"[user]\nname = test\nemail = test@git.invalid\n[init]\ntemplateDir =\n", origin, requiredRepository))
	commit := exec.CommandContext(t.Context(), "sh", "-c", "git init && git add . && git commit -m First")
	commit.Dir = origin
	must(t, commit.Run())

	u.runReleased(t, buildRequired...)
	renameInCheckout(t, u.inCache("git-v1"), ".git", "dot-git")
	secondRelease.keep(t, "git", u.inCache("git-v1"))
}

func TestRequiredRepositoryIsBuiltFromTheStoredCheckout(t *testing.T) {
	secondRelease.rewrite(t, writeGitFixture)
	u := newUserOfSkaffold(t)
	t.Chdir(u.project)
	writeFile(t, filepath.Join(u.programs, "git"), "#!/bin/sh\nexit 1\n")
	devload(t, 2, buildRequired...)

	must(t, os.RemoveAll(u.inCache("git-v1")))
	secondRelease.restore(t, "git", u.inCache("git-v1"))
	renameInCheckout(t, u.inCache("git-v1"), "dot-git", ".git")
	built := onlyImage(t, devload(t, 0, buildRequired...))
	wantEqual(t, "the name", built.Name.Short(), "server:dev")
}
