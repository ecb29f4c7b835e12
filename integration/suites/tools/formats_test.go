//go:build integration

package tools

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

const modeDockerfile = `ARG BASE=busybox:1.37
FROM $BASE
ARG MODE=release
ENV MODE=$MODE
CMD ["sh", "-c", "echo $MODE $(cat /generated 2>/dev/null)"]
`

const skaffoldSettings = `apiVersion: skaffold/v4beta11
kind: Config
build:
  hooks:
    before: [{command: [sh, -c, "echo all >>hooks.log"]}]
  artifacts:
    - image: NAME-base
      context: base
      hooks:
        before: [{command: [sh, -c, "echo $GREETING >base/generated"]}]
        after: [{command: [sh, -c, "docker run --rm --network=none $SKAFFOLD_IMAGE cat /generated >>hooks.log"]}]
    - image: NAME-flags
      requires: [{image: NAME-base, alias: BASE}]
      docker:
        cliFlags: ['--build-arg=MODE={{cmd "echo" "debug"}}']
    - image: NAME-script
      requires: [{image: NAME-base, alias: BASE}]
      custom:
        buildCommand: docker build --build-arg MODE=debug --build-arg BASE -t "$IMAGE" .
    - image: NAME-nested
      custom:
        buildCommand: devload build --build-arg MODE=debug
    - image: NAME-kaniko
      kaniko:
        buildArgs: {MODE: debug}
profiles:
  - name: java
    patches: [{op: add, path: /build/artifacts/-, value: {image: NAME-java, jib: {}}}]
`

func TestSkaffoldsSettingsReachTheImage(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t).Installed().WriteAll(map[string]string{
		"skaffold.yml":    skaffoldSettings,
		"skaffold.env":    "GREETING=hello\n",
		"Dockerfile":      modeDockerfile,
		"base/Dockerfile": "FROM busybox:1.37\nCOPY generated /\n",
	})
	p.Run("init", "-f", "../devload.yaml")
	p.Run("__complete", "build", "")
	p.Try("doctor")
	p.Try("load")
	if _, err := os.Stat(p.Path("hooks.log")); err == nil {
		t.Error("a hook ran without a build")
	}

	p.Run("build", "--tag", "v1")
	for image, message := range map[string]string{
		"flags": "debug hello", "script": "debug hello", "nested": "debug", "kaniko": "debug",
	} {
		harness.WantEqual(t, "the output of "+image, harness.PrintedBy(t, p.Name+"-"+image+":v1"), message)
	}
	harness.WantEqual(t, "what the hooks did", harness.ReadFile(t, p.Path("hooks.log")), "all\nhello\n")

	p.Run("build", "--profile", "java", p.Name+"-kaniko")
	p.Try("build", "--profile", "java", p.Name+"-java").WantStatus(2, "skaffold.yml:28: devload has no jib builder")
}

func TestManifestsAsOperatorsAndKustomizeWriteThem(t *testing.T) {
	harness.Parallel(t)
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{name: a, image: NAME}]}\n"
	p := harness.NewProject(t, "rendered").WriteAll(map[string]string{
		"base/kustomization.yaml": "resources: [pod.yaml]\n",
		"base/pod.yaml":           pod,
		"dev/kustomization.yaml":  "resources: [../base]\nimages: [{name: NAME, newTag: dev}]\n",
		"more/operator.yaml":      "env: [{name: WORKER, value: 'NAME:worker'}, {name: DB, value: 'NAME:5432'}]\n",
		"more/values.yaml":        "image: {repository: NAME, tag: split}\n",
		"more/service.yaml":       "kind: Service\n",
	})
	p.Run("build")
	load := []string{"load", "--nodes", harness.Worker(), "--missing", "fail", "--from-manifests"}
	p.Run(append(load, "dev")...)
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "rendered", harness.Worker())
	p.Try(append(load, "base")...).WantStatus(1, "has no tag", "the project builds "+p.Image())

	harness.Docker(t, "tag", p.Image(), p.Name+":worker")
	harness.Docker(t, "tag", p.Image(), p.Name+":split")
	p.Run(append(load, "more")...).WantStatus(0, "No image is named in", "more/service.yaml")
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Name+":worker", "rendered", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Name+":split", "rendered", harness.Worker())

	p.Write("dev/kustomization.yaml", "resources: [../absent]\n")
	p.Try(append(load, "dev")...).WantStatus(2, "render dev with kustomize")
}

func TestHookThatReplacesItsImageGetsAWarning(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t).WriteAll(map[string]string{
		"Dockerfile": modeDockerfile,
		"skaffold.yaml": `apiVersion: skaffold/v4beta11
build:
  artifacts:
    - image: NAME
      hooks: {after: [{command: [sh, -c, "docker tag busybox:1.37 $SKAFFOLD_IMAGE"]}]}`,
	})
	p.Run("build").WantStatus(0, "skaffold.yaml:5: a hook has replaced "+p.Image())
}

func TestBakeFileOnTopOfACompose(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t).WriteAll(map[string]string{
		"web/Dockerfile":  modeDockerfile,
		"compose.yaml":    "services: {web: {image: 'NAME:dev', build: web}}",
		"docker-bake.hcl": `target "web" { args = { MODE = "baked" } }`,
	})
	p.Run("build", "-f", "compose.yaml", "-f", "docker-bake.hcl")
	harness.WantEqual(t, "the output", harness.PrintedBy(t, p.Image()), "baked")
}
