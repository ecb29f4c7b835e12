//go:build integration

package integration

import (
	"os"
	"testing"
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
	t.Parallel()
	p := emptyProject(t).installed().writeAll(map[string]string{
		"skaffold.yml":    skaffoldSettings,
		"skaffold.env":    "GREETING=hello\n",
		"Dockerfile":      modeDockerfile,
		"base/Dockerfile": "FROM busybox:1.37\nCOPY generated /\n",
	})
	p.run("init", "-f", "../devload.yaml")
	p.run("__complete", "build", "")
	p.try("doctor")
	p.try("load")
	if _, err := os.Stat(p.path("hooks.log")); err == nil {
		t.Error("a hook ran without a build")
	}

	p.run("build", "--tag", "v1")
	for image, message := range map[string]string{
		"flags": "debug hello", "script": "debug hello", "nested": "debug", "kaniko": "debug",
	} {
		wantEqual(t, "the output of "+image, printedBy(t, p.name+"-"+image+":v1"), message)
	}
	wantEqual(t, "what the hooks did", readFile(t, p.path("hooks.log")), "all\nhello\n")

	p.run("build", "--profile", "java", p.name+"-kaniko")
	p.try("build", "--profile", "java", p.name+"-java").wantStatus(2, "skaffold.yml:28: devload has no jib builder")
}

func TestManifestsAsOperatorsAndKustomizeWriteThem(t *testing.T) {
	t.Parallel()
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{name: a, image: NAME}]}\n"
	p := newProject(t, "rendered").writeAll(map[string]string{
		"base/kustomization.yaml": "resources: [pod.yaml]\n",
		"base/pod.yaml":           pod,
		"dev/kustomization.yaml":  "resources: [../base]\nimages: [{name: NAME, newTag: dev}]\n",
		"more/operator.yaml":      "env: [{name: WORKER, value: 'NAME:worker'}, {name: DB, value: 'NAME:5432'}]\n",
		"more/values.yaml":        "image: {repository: NAME, tag: split}\n",
		"more/service.yaml":       "kind: Service\n",
	})
	p.run("build")
	load := []string{"load", "--nodes", worker(), "--missing", "fail", "--from-manifests"}
	p.run(append(load, "dev")...)
	wantPodsToPrint(t, theLab.Cluster, p.image(), "rendered", worker())
	p.try(append(load, "base")...).wantStatus(1, "has no tag", "the project builds "+p.image())

	docker(t, "tag", p.image(), p.name+":worker")
	docker(t, "tag", p.image(), p.name+":split")
	p.run(append(load, "more")...).wantStatus(0, "No image is named in", "more/service.yaml")
	wantPodsToPrint(t, theLab.Cluster, p.name+":worker", "rendered", worker())
	wantPodsToPrint(t, theLab.Cluster, p.name+":split", "rendered", worker())

	p.write("dev/kustomization.yaml", "resources: [../absent]\n")
	p.try(append(load, "dev")...).wantStatus(2, "render dev with kustomize")
}

func TestHookThatReplacesItsImageGetsAWarning(t *testing.T) {
	t.Parallel()
	p := emptyProject(t).writeAll(map[string]string{
		"Dockerfile": modeDockerfile,
		"skaffold.yaml": `apiVersion: skaffold/v4beta11
build:
  artifacts:
    - image: NAME
      hooks: {after: [{command: [sh, -c, "docker tag busybox:1.37 $SKAFFOLD_IMAGE"]}]}`,
	})
	p.run("build").wantStatus(0, "skaffold.yaml:5: a hook has replaced "+p.image())
}

func TestBakeFileOnTopOfACompose(t *testing.T) {
	t.Parallel()
	p := emptyProject(t).writeAll(map[string]string{
		"web/Dockerfile":  modeDockerfile,
		"compose.yaml":    "services: {web: {image: 'NAME:dev', build: web}}",
		"docker-bake.hcl": `target "web" { args = { MODE = "baked" } }`,
	})
	p.run("build", "-f", "compose.yaml", "-f", "docker-bake.hcl")
	wantEqual(t, "the output", printedBy(t, p.image()), "baked")
}
