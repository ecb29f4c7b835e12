//go:build integration

package integration

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/replica"
)

// installed puts devload on the PATH of the programs that the user runs.
func (p *project) installed() *project {
	p.t.Helper()
	folder, path := p.t.TempDir(), os.Getenv("PATH")
	check(p.t, os.Symlink(os.Getenv(lab.BinaryVariable), filepath.Join(folder, "devload")))
	for _, entry := range p.env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			path = value
		}
	}
	return p.with("PATH=" + folder + ":" + path)
}

func (p *project) shell(line string) outcome {
	p.t.Helper()
	return p.start(p.program("bash", "-eo", "pipefail", "-c", line))()
}

// greet gives an example a message that no node has seen, and returns it.
func (p *project) greet() string {
	message := unique("hello")
	p.write("messages/hello.txt", message+"\n")
	return message
}

func readYAML[Document any](t *testing.T, path string) (document Document) {
	t.Helper()
	check(t, yaml.Unmarshal([]byte(readFile(t, path)), &document))
	return document
}

type skaffoldConfig struct {
	Build struct {
		Artifacts []struct {
			Image  string
			Custom struct {
				BuildCommand string `yaml:"buildCommand"`
			}
		}
	}
	Manifests struct {
		RawYAML []string `yaml:"rawYaml"`
		Hooks   struct {
			After []struct{ Host struct{ Command []string } }
		}
	}
}

// skaffoldRun is `skaffold run`. Without skaffold it replays the contract: build unless
// cached, tag with the image's ID, give the hook the manifests, and apply them.
func (p *project) skaffoldRun(r *replica.Replica, cached bool) {
	p.t.Helper()
	if _, err := exec.LookPath("skaffold"); err == nil {
		said := p.with("HOME="+filepath.Dir(p.dir), "SKAFFOLD_UPDATE_CHECK=false").
			shell("skaffold run --kube-context " + r.Context).wantStatus(0)
		wantEqual(p.t, "whether skaffold's cache was hit", strings.Contains(said.stdout, "Found Locally"), cached)
		return
	}
	config := readYAML[skaffoldConfig](p.t, p.path("skaffold.yaml"))
	name := config.Build.Artifacts[0].Image
	if !cached {
		docker(p.t, "build", "--tag", name, p.dir)
	}
	tag := name + ":" + strings.TrimPrefix(docker(p.t, "inspect", "--format={{.Id}}", name), "sha256:")
	docker(p.t, "tag", name, tag)
	rendered := strings.ReplaceAll(readFile(p.t, p.path(config.Manifests.RawYAML[0])), "image: "+name, "image: "+tag)
	hook := strings.Join(config.Manifests.Hooks.After[0].Host.Command, " ")
	p.with("SKAFFOLD_KUBE_CONTEXT=" + r.Context).reading(strings.NewReader(rendered)).shell(hook).wantStatus(0)
	wantText(p.t, microk8sImages(p.t, r.Nodes[0], "list"), tag)
	p.reading(strings.NewReader(rendered)).shell("kubectl --context " + r.Context + " apply -f -").wantStatus(0)
}

func microk8sImages(t *testing.T, node *replica.Node, args ...string) string {
	t.Helper()
	return output(t, node.Command(t.Context(), replica.Root, append([]string{"microk8s", "ctr", "images"}, args...)...))
}

func testSkaffoldHook(t *testing.T, r *replica.Replica) {
	t.Helper()
	// The current context is the lab's, so only skaffold's variable leads to the replica.
	p := exampleProject(t, "skaffold").with(r.Environment()...).
		with("KUBECONFIG=" + theLab.Cluster.Kubeconfig + ":" + r.Kubeconfig).installed()
	message := p.greet()
	for _, cached := range []bool{false, true} {
		p.skaffoldRun(r, cached)
		kubectl(t, r, "rollout", "status", "deployment/skaffold-hello", "--timeout=90s")
		wantEqual(t, "the pod's output", logsOf(t, r, "deployment/skaffold-hello"), message)

		// The nodes forget the image, as a recreated cluster would have.
		kubectl(t, r, "delete", "deployment/skaffold-hello", "--cascade=foreground")
		for _, node := range r.Nodes {
			names := strings.Fields(microk8sImages(t, node, "list", "--quiet"))
			names = slices.DeleteFunc(names, func(name string) bool {
				return !strings.Contains(name, "skaffold-hello")
			})
			microk8sImages(t, node, append([]string{"remove"}, names...)...)
		}
	}
}

func podNaming(images ...string) string {
	return "kind: Pod\nspec:\n  containers:\n    - image: " + strings.Join(images, "\n    - image: ") + "\n"
}

func TestManifestsThatNameMissingImages(t *testing.T) {
	t.Parallel()
	p, server := newService(t), startRegistry(t, registryOptions{})
	remote, hex := server.host+"/"+p.image(), strings.Repeat("a", 64)
	p.write("k8s/pod.yaml", podNaming(remote))
	load := []string{"load", "--nodes", worker(), "--registry-plain-http", "--from-manifests", "k8s"}

	// With nothing to load, a hook must not even need its cluster.
	manifest := podNaming(remote, "db@sha256:"+hex, p.name+":"+hex)
	hook := p.with("SKAFFOLD_KUBE_CONTEXT=staging").reading(strings.NewReader(manifest))
	hook.run("load", "--from-manifests", "-").
		wantStatus(0, "Passing over "+remote, "pinned by digest", "warning: skaffold built "+p.name)
	p.refused("image-not-found", append(load, "--missing", "fail")...).wantStatus(1, "pod.yaml:4")

	p.say(p.name)
	p.run("build")
	p.shell("docker save " + p.image() + " >image.tar && " +
		"skopeo copy --insecure-policy --dest-tls-verify=false docker-archive:image.tar docker://" + remote).
		wantStatus(0)
	p.load(append(load, "--missing", "pull")...).want(t, "loaded", anyLayers)
	wantPodsToPrint(t, theLab.Cluster, remote, p.name, worker())
}

func TestFileOfBuilds(t *testing.T) {
	t.Parallel()
	p := exampleProject(t, "skaffold")
	p.edit("skaffold.yaml", "skaffold-hello", p.name)
	message := p.greet()
	p.run("build", "--file-output", "builds.json")
	var file struct {
		Builds []struct{ ImageName, Tag string }
	}
	check(t, json.Unmarshal([]byte(readFile(t, p.path("builds.json"))), &file))
	wantEqual(t, "the artifact", file.Builds[0].ImageName, p.name)
	p.load("load", "--nodes", worker(), "--from-build", "builds.json").want(t, "loaded", anyLayers)
	wantPodsToPrint(t, theLab.Cluster, file.Builds[0].Tag, message, worker())

	tag := p.name + ":" + strings.Repeat("b", 64)
	p.write("builds.json", `{"builds":[{"imageName":"`+p.name+`","tag":"`+tag+`","runtimeType":"go"}]}`)
	p.refused("image-not-found", "load", "--from-build", "builds.json")
	docker(t, "tag", p.image(), tag)
	p.reading(strings.NewReader(readFile(t, p.path("builds.json")))).
		run("load", "--nodes", worker(), "--from-build", "-")
	wantPodsToPrint(t, theLab.Cluster, tag, message, worker())
}

func TestSkaffoldCustomBuilder(t *testing.T) {
	t.Parallel()
	config := filepath.Join("..", "examples", "skaffold", "custom-builder.yaml")
	command := readYAML[skaffoldConfig](t, config).Build.Artifacts[0].Custom.BuildCommand
	registry := runDistribution(t, nil)
	for example, message := range map[string]string{"hello-go": "Hello from Go!", "skaffold": "Hello from devload!"} {
		t.Run(example, func(t *testing.T) {
			p := exampleProject(t, example).installed()
			p.write("skaffold.yaml", readFile(t, config))
			p = p.with("BUILD_CONTEXT="+p.dir, "PLATFORMS=linux/amd64")
			local, pushed := p.name+":v1-dirty", registry+"/"+p.name+":v1"
			wantToPrint := func(image string) {
				container := docker(t, "run", "--detach", "--pull=never", "--network=none", image)
				defer docker(t, "rm", "--force", container)
				eventually(t, func() error {
					return p.program("sh", "-c", `docker logs "$0" | grep -F "$1"`, container, message).Run()
				})
			}

			p.with("IMAGE="+local, "PUSH_IMAGE=false").shell(command).wantStatus(0)
			wantToPrint(local)

			p.with("IMAGE="+pushed, "PUSH_IMAGE=true").shell(command).wantStatus(0)
			docker(t, "pull", pushed)
			wantToPrint(pushed)
		})
	}
}
