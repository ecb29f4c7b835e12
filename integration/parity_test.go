//go:build integration

package integration

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/pkg/archive/compression"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// The tests of this file compare devload's images with those that a project's own tool makes.

func openArchive(t *testing.T, file string) v1.Image {
	t.Helper()
	opened, err := tarball.ImageFromPath(file, nil)
	check(t, err)
	return opened
}

// takeFromEngine removes the image there, so that the next build must make it anew.
func takeFromEngine(t *testing.T, name string) v1.Image {
	t.Helper()
	file := t.TempDir() + "/image.tar"
	docker(t, "save", "--output", file, name)
	docker(t, "rmi", name)
	return openArchive(t, file)
}

// describeImage lists an image's settings and files, without times, and without the bytes of the files in a folder.
func describeImage(t *testing.T, described v1.Image, opaqueFolder string) []string {
	t.Helper()
	file, err := described.ConfigFile()
	check(t, err)
	config := file.Config
	lines := []string{fmt.Sprintf("entrypoint %q, command %q, variables %q, user %q, folder %q, ports %v",
		config.Entrypoint, config.Cmd, config.Env, config.User, config.WorkingDir, config.ExposedPorts)}
	for key, value := range config.Labels {
		// Compose marks the images that it may remove, and ko says what it is.
		if !strings.HasPrefix(key, "com.docker.compose.") && !strings.HasPrefix(key, "dev.ko.") {
			lines = append(lines, "label "+key+"="+value)
		}
	}
	layers, err := described.Layers()
	check(t, err)
	files := map[string]string{}
	for _, layer := range layers {
		maps.Copy(files, describeLayer(t, layer, opaqueFolder))
	}
	return append(lines, slices.Sorted(maps.Values(files))...)
}

// describeLayer gives a line for each path. mutate.Extract cannot serve, since it refuses ko's absolute paths.
func describeLayer(t *testing.T, layer v1.Layer, opaqueFolder string) map[string]string {
	t.Helper()
	stored, err := layer.Uncompressed()
	check(t, err)
	defer stored.Close()
	// The library takes all of an archive's layers to be stored like its first.
	content, err := compression.DecompressStream(stored)
	check(t, err)
	defer content.Close()
	lines := map[string]string{}
	for files := tar.NewReader(content); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return lines
		}
		check(t, err)
		name, sum := strings.Trim(header.Name, "/"), sha256.New()
		if !strings.HasPrefix(name, opaqueFolder+"/") {
			_, err = io.Copy(sum, files)
			check(t, err)
		}
		lines[name] = fmt.Sprintf("file %s %v %d:%d %s %.4x",
			name, header.FileInfo().Mode(), header.Uid, header.Gid, header.Linkname, sum.Sum(nil))
		// A runtime makes the folder that a layer only implies.
		folder := path.Dir(name)
		if folder != "." && lines[folder] == "" {
			lines[folder] = fmt.Sprintf("file %s drwxr-xr-x 0:0  %.4x", folder, sha256.Sum256(nil))
		}
	}
}

func wantSameLines(t *testing.T, image string, ours, theirs []string) {
	t.Helper()
	for _, line := range ours {
		if !slices.Contains(theirs, line) {
			t.Errorf("only devload's %s has: %s", image, line)
		}
	}
	for _, line := range theirs {
		if !slices.Contains(ours, line) {
			t.Errorf("devload's %s lacks: %s", image, line)
		}
	}
}

// wantSameImagesAs builds with the other tool, and then with devload, which must also print the message.
func (p *project) wantSameImagesAs(command string, flags, names []string, message string) {
	p.t.Helper()
	p.shell(command).wantStatus(0)
	theirs := map[string][]string{}
	for _, name := range names {
		theirs[name] = describeImage(p.t, takeFromEngine(p.t, name), "")
	}
	p.run(append([]string{"build", "--load", "--nodes", worker()}, flags...)...)
	wantPodsToPrint(p.t, theLab.Cluster, names[0], message, worker())
	for _, name := range names {
		wantSameLines(p.t, name, describeImage(p.t, takeFromEngine(p.t, name), ""), theirs[name])
	}
}

// richFiles use an argument, a secret, a named folder and another image of the project.
var richFiles = map[string]string{
	"base/Dockerfile":   "FROM busybox:1.37\nCOPY text /\n",
	"base/text":         "base",
	"lib/more":          "lib",
	"token.txt":         "secret",
	"web/.dockerignore": "ignored\n",
	"web/ignored":       "",
	"web/build/Dockerfile": `FROM base AS dev
ARG MODE=release
ARG NOTE
ENV MODE=$MODE NOTE=$NOTE
WORKDIR /app
COPY . .
COPY --from=lib --chown=7:8 more /
RUN --mount=type=secret,id=key,required cat /run/secrets/key >/key
USER 7
CMD ["sh", "-c", "echo $MODE $NOTE $(cat /text /more /key)"]
FROM dev
RUN false
`,
}

// withNumberedBuildx gives buildx a version, which conda-forge's build lacks and Compose asks for.
func (p *project) withNumberedBuildx() *project {
	p.t.Helper()
	genuine, err := exec.LookPath("docker-buildx")
	check(p.t, err)
	config := p.t.TempDir()
	wrapper := config + "/cli-plugins/docker-buildx"
	writeFile(p.t, wrapper, `#!/bin/sh
[ "$1" = docker-cli-plugin-metadata ] || exec `+genuine+` "$@"
`+genuine+` "$@" | sed 's/v0.0.0+unknown/v0.34.1/'
`)
	check(p.t, os.Chmod(wrapper, 0o755))
	return p.with("DOCKER_CONFIG=" + config)
}

func TestImagesAreThoseOfCompose(t *testing.T) {
	t.Parallel()
	p := emptyProject(t).withNumberedBuildx().writeAll(richFiles).writeAll(map[string]string{
		".env":        "REGISTRY=registry.example\nTOKEN=from-env\n",
		"common.yaml": "services: {built: {build: {context: web, dockerfile: build/Dockerfile, labels: [team=shop]}}}",
		"compose.yaml": `services:
  web:
    image: ${REGISTRY}/NAME:${TAG:-dev}
    extends: {file: common.yaml, service: built}
    build:
      target: dev
      args: {MODE: release, NOTE: $$5}
      tags: ["NAME:second"]
      secrets: [{source: token, target: key}]
      additional_contexts: {base: "service:base", lib: lib}
  base: {build: base}
  tools:
    profiles: [tools]
    build: {dockerfile_inline: "FROM busybox:1.37\nENV TOOLS=NAME"}
  unused: {profiles: [unused], build: absent}
  db: {image: "postgres:17"}
secrets:
  token: {environment: TOKEN}`,
		"compose.override.yaml": "services: {web: {build: {args: [MODE=debug]}}}",
	})
	names := []string{"registry.example/" + p.image(), p.name + ":second", p.name + "-base", p.name + "-tools"}
	p.wantSameImagesAs("docker-compose --profile tools build", []string{"--profile", "tools"}, names,
		"debug $5 baselibfrom-env")
}

func TestImagesAreThoseOfBake(t *testing.T) {
	t.Parallel()
	p := emptyProject(t).with("TAG=v1").writeAll(richFiles).writeAll(map[string]string{
		"docker-bake.hcl": `variable "TAG" { default = "dev" }
group "default" { targets = ["web", "flavour", "files"] }
target "common" { labels = { team = "shop" } }
target "base" { context = "base" }
target "web" {
  inherits   = ["common"]
  context    = "web"
  dockerfile = "build/Dockerfile"
  target     = "dev"
  args       = { NOTE = "$${HOME}" }
  contexts   = { base = "target:base", lib = "lib" }
  secret     = ["id=key,src=token.txt"]
  tags       = ["NAME:${TAG}", "NAME:second"]
}
target "flavour" {
  name              = "flavour-${each}"
  matrix            = { each = ["a", "b"] }
  dockerfile-inline = "FROM busybox:1.37\nENV FLAVOUR=${each}"
  tags              = ["NAME-${each}"]
}
target "files" {
  dockerfile-inline = "FROM scratch\nCOPY token.txt /"
  output            = ["type=local,dest=out"]
}
target "extra" { dockerfile-inline = "FROM busybox:1.37\nCMD echo extra" }`,
		"docker-bake.override.hcl": `target "web" { args = { MODE = "debug" } }`,
	})
	names := []string{p.name + ":v1", p.name + ":second", p.name + "-a", p.name + "-b"}
	p.wantSameImagesAs("docker buildx bake", nil, names, "debug ${HOME} baselibsecret")

	p.run("build", "extra", "--as", p.image()).wantStatus(0, "target files: it makes no image")
	wantEqual(t, "the output of a target that was named", printedBy(t, p.image()), "extra")
	p.write("docker-bake.override.hcl", "\ntarget {")
	p.try("build").wantStatus(2, "docker-bake.override.hcl:2")
}

var koProject = map[string]string{
	"go.mod": "module example.test/shop\n\ngo 1.24\n",
	"cmd/site/main.go": `package main

import "os"

var version = "unset"

func main() {
	page, _ := os.ReadFile(os.Getenv("KO_DATA_PATH") + "/pages/index")
	os.Stdout.WriteString(version + " " + edition + " " + string(page))
}`,
	"cmd/site/pro.go":             "//go:build pro\n\npackage main\n\nconst edition = \"pro\"\n",
	"cmd/site/kodata/pages/index": "hello",
	"linked":                      "from outside",
}

func TestImageIsThatOfKo(t *testing.T) {
	t.Parallel()
	p := emptyProject(t).with("VERSION=1.2.3").writeAll(koProject)
	check(t, os.Symlink("../../../linked", p.path("cmd/site/kodata/link")))
	base := runDistribution(t, nil) + "/base:v1"
	p.write("../Dockerfile", "FROM busybox:1.37\nENV KEPT=1\nLABEL kept=1\nUSER 65532\nCMD [\"sh\"]\n")
	p.shell("docker build --provenance=false --push -t " + base + " -f ../Dockerfile . && docker rmi " + base).
		wantStatus(0)
	p.write(".ko.yaml", "defaultBaseImage: "+base+`
builds:
  - main: ./cmd/site
    flags: [-tags=pro]
    ldflags: ["-X main.version={{.Env.VERSION}}"]`)

	p.with("KO_DOCKER_REPO=example.test").shell("ko build --sbom=none --push=false --tarball ../ko.tar ./cmd/site").
		wantStatus(0)
	// As skaffold's builder, devload leaves the image in the engine.
	p.with("IMAGE="+p.image(), "PUSH_IMAGE=false", "BUILD_CONTEXT=.").run("build")
	wantEqual(t, "the output", printedBy(t, p.image()), "1.2.3 pro hello")
	wantSameLines(t, p.image(), describeImage(t, takeFromEngine(t, p.image()), "ko-app"),
		describeImage(t, openArchive(t, p.path("../ko.tar")), "ko-app"))
}

func TestSkaffoldsKoArtifactOnABaseInTheEngine(t *testing.T) {
	t.Parallel()
	p := emptyProject(t).writeAll(koProject).writeAll(map[string]string{"skaffold.yaml": `apiVersion: skaffold/v4beta11
build:
  artifacts:
    - image: NAME
      ko: {fromImage: "busybox:1.37", main: ./cmd/site, flags: [-tags=pro], ldflags: [-X main.version=2]}`})
	p.run("build", "--load", "--nodes", worker())
	wantPodsToPrint(t, theLab.Cluster, p.image(), "2 pro hello", worker())
}
