//go:build integration

package tools

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestManifestsThatNameMissingImages(t *testing.T) {
	harness.Parallel(t)
	p, server := harness.NewService(t), harness.StartRegistry(t, harness.RegistryOptions{})
	remote, hex := server.Host+"/"+p.Image(), strings.Repeat("a", 64)
	p.Write("k8s/pod.yaml", harness.PodNaming(remote))
	load := []string{"load", "--nodes", harness.Worker(), "--registry-plain-http", "--from-manifests", "k8s"}

	// With nothing to load, a hook must not even need its cluster.
	manifest := harness.PodNaming(remote, "db@sha256:"+hex, p.Name+":"+hex)
	hook := p.With("SKAFFOLD_KUBE_CONTEXT=staging").Reading(strings.NewReader(manifest))
	hook.Run("load", "--from-manifests", "-").
		WantStatus(0, "Passing over "+remote, "pinned by digest", "warning: skaffold built "+p.Name)
	p.Refused("image-not-found", append(load, "--missing", "fail")...).WantStatus(1, "pod.yaml:4")

	p.Say(p.Name)
	p.Run("build")
	p.Shell("docker save " + p.Image() + " >image.tar && " +
		"skopeo copy --insecure-policy --dest-tls-verify=false docker-archive:image.tar docker://" + remote).
		WantStatus(0)
	p.Load(append(load, "--missing", "pull")...).Want(t, "loaded", harness.AnyLayers)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, remote, p.Name, harness.Worker())
}

func TestFileOfBuilds(t *testing.T) {
	harness.Parallel(t)
	p := harness.ExampleProject(t, "skaffold")
	p.Edit("skaffold.yaml", "skaffold-hello", p.Name)
	message := p.Greet()
	p.Run("build", "--file-output", "builds.json")
	var file struct {
		Builds []struct{ ImageName, Tag string }
	}
	harness.Check(t, json.Unmarshal([]byte(harness.ReadFile(t, p.Path("builds.json"))), &file))
	harness.WantEqual(t, "the artifact", file.Builds[0].ImageName, p.Name)
	p.Load("load", "--nodes", harness.Worker(), "--from-build", "builds.json").Want(t, "loaded", harness.AnyLayers)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, file.Builds[0].Tag, message, harness.Worker())

	tag := p.Name + ":" + strings.Repeat("b", 64)
	p.Write("builds.json", `{"builds":[{"imageName":"`+p.Name+`","tag":"`+tag+`","runtimeType":"go"}]}`)
	p.Refused("image-not-found", "load", "--from-build", "builds.json")
	harness.Docker(t, "tag", p.Image(), tag)
	p.Reading(strings.NewReader(harness.ReadFile(t, p.Path("builds.json")))).
		Run("load", "--nodes", harness.Worker(), "--from-build", "-")
	harness.WantPodsToPrint(t, harness.Lab.Cluster, tag, message, harness.Worker())
}

func TestSkaffoldCustomBuilder(t *testing.T) {
	harness.Parallel(t)
	testCustomBuilder(t, "skaffold", "Hello from devload!")
}

func TestSkaffoldCustomBuilderWithGo(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	testCustomBuilder(t, "hello-go", "Hello from Go!")
}

func testCustomBuilder(t *testing.T, example, message string) {
	t.Helper()
	config := harness.InCheckout("examples/skaffold/custom-builder.yaml")
	command := harness.ReadYAML[harness.SkaffoldConfig](t, config).Build.Artifacts[0].Custom.BuildCommand
	registry := harness.RunDistribution(t, nil)
	p := harness.ExampleProject(t, example).Installed()
	p.Write("skaffold.yaml", harness.ReadFile(t, config))
	p = p.With("BUILD_CONTEXT="+p.Dir, "PLATFORMS=linux/amd64")
	local, pushed := p.Name+":v1-dirty", registry+"/"+p.Name+":v1"
	wantToPrint := func(image string) {
		container := harness.Docker(t, "run", "--detach", "--pull=never", "--network=none", image)
		defer harness.Docker(t, "rm", "--force", container)
		harness.Eventually(t, func() error {
			return p.Program("sh", "-c", `docker logs "$0" | grep -F "$1"`, container, message).Run()
		})
	}

	p.With("IMAGE="+local, "PUSH_IMAGE=false").Shell(command).WantStatus(0)
	wantToPrint(local)

	p.With("IMAGE="+pushed, "PUSH_IMAGE=true").Shell(command).WantStatus(0)
	harness.Docker(t, "pull", pushed)
	wantToPrint(pushed)
}
