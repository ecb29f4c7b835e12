//go:build integration

package tools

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

	"github.com/devload/devload/integration/harness"
)

// The tests of this file compare devload's images with the images of a project's own tool.

func openArchive(t *testing.T, file string) v1.Image {
	t.Helper()
	opened, err := tarball.ImageFromPath(file, nil)
	harness.Check(t, err)
	return opened
}

// takeFromEngine removes the image there, so that the next build must make it anew.
func takeFromEngine(t *testing.T, name string) v1.Image {
	t.Helper()
	file := t.TempDir() + "/image.tar"
	harness.Docker(t, "save", "--output", file, name)
	harness.Docker(t, "rmi", name)
	return openArchive(t, file)
}

// describeImage lists an image's settings and files, without times, and without the bytes of the files in a folder.
func describeImage(t *testing.T, described v1.Image, opaqueFolder string) []string {
	t.Helper()
	file, err := described.ConfigFile()
	harness.Check(t, err)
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
	harness.Check(t, err)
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
	harness.Check(t, err)
	defer stored.Close()
	// The library takes all of an archive's layers to be stored like its first.
	content, err := compression.DecompressStream(stored)
	harness.Check(t, err)
	defer content.Close()
	lines := map[string]string{}
	for files := tar.NewReader(content); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return lines
		}
		harness.Check(t, err)
		name, sum := strings.Trim(header.Name, "/"), sha256.New()
		if !strings.HasPrefix(name, opaqueFolder+"/") {
			_, err = io.Copy(sum, files)
			harness.Check(t, err)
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
func wantSameImagesAs(p *harness.Project, command string, flags, names []string, message string) {
	p.T.Helper()
	p.Shell(command).WantStatus(0)
	theirs := map[string][]string{}
	for _, name := range names {
		theirs[name] = describeImage(p.T, takeFromEngine(p.T, name), "")
	}
	p.Run(append([]string{"build", "--load", "--nodes", harness.Worker()}, flags...)...)
	harness.WantPodsToPrint(p.T, harness.Lab.Cluster, names[0], message, harness.Worker())
	for _, name := range names {
		wantSameLines(p.T, name, describeImage(p.T, takeFromEngine(p.T, name), ""), theirs[name])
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
func withNumberedBuildx(p *harness.Project) *harness.Project {
	p.T.Helper()
	genuine, err := exec.LookPath("docker-buildx")
	harness.Check(p.T, err)
	config := p.T.TempDir()
	wrapper := config + "/cli-plugins/docker-buildx"
	harness.WriteFile(p.T, wrapper, `#!/bin/sh
[ "$1" = docker-cli-plugin-metadata ] || exec `+genuine+` "$@"
`+genuine+` "$@" | sed 's/v0.0.0+unknown/v0.34.1/'
`)
	harness.Check(p.T, os.Chmod(wrapper, 0o755))
	return p.With("DOCKER_CONFIG=" + config)
}

func TestImagesMatchCompose(t *testing.T) {
	harness.Parallel(t)
	p := withNumberedBuildx(harness.EmptyProject(t)).WriteAll(richFiles).WriteAll(map[string]string{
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
	names := []string{"registry.example/" + p.Image(), p.Name + ":second", p.Name + "-base", p.Name + "-tools"}
	wantSameImagesAs(p, "docker-compose --profile tools build", []string{"--profile", "tools"}, names,
		"debug $5 baselibfrom-env")
}

func TestImagesMatchBake(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := harness.EmptyProject(t).With("TAG=v1").WriteAll(richFiles).WriteAll(map[string]string{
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
	names := []string{p.Name + ":v1", p.Name + ":second", p.Name + "-a", p.Name + "-b"}
	wantSameImagesAs(p, "docker buildx bake", nil, names, "debug ${HOME} baselibsecret")

	p.Run("build", "extra", "--as", p.Image()).WantStatus(0, "target files: it makes no image")
	harness.WantEqual(t, "the output of a target that was named", harness.PrintedBy(t, p.Image()), "extra")
	p.Write("docker-bake.override.hcl", "\ntarget {")
	p.Try("build").WantStatus(2, "docker-bake.override.hcl:2")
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

func TestImageMatchesKo(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := harness.EmptyProject(t).With("VERSION=1.2.3").WriteAll(koProject)
	harness.Check(t, os.Symlink("../../../linked", p.Path("cmd/site/kodata/link")))
	base := harness.RunDistribution(t, nil) + "/base:v1"
	p.Write("../Dockerfile", "FROM busybox:1.37\nENV KEPT=1\nLABEL kept=1\nUSER 65532\nCMD [\"sh\"]\n")
	p.Shell("docker build --provenance=false --push -t " + base + " -f ../Dockerfile . && docker rmi " + base).
		WantStatus(0)
	p.Write(".ko.yaml", "defaultBaseImage: "+base+`
builds:
  - main: ./cmd/site
    flags: [-tags=pro]
    ldflags: ["-X main.version={{.Env.VERSION}}"]`)

	p.With("KO_DOCKER_REPO=example.test").Shell("ko build --sbom=none --push=false --tarball ../ko.tar ./cmd/site").
		WantStatus(0)
	// As skaffold's builder, devload leaves the image in the engine.
	p.With("IMAGE="+p.Image(), "PUSH_IMAGE=false", "BUILD_CONTEXT=.").Run("build")
	harness.WantEqual(t, "the output", harness.PrintedBy(t, p.Image()), "1.2.3 pro hello")
	wantSameLines(t, p.Image(), describeImage(t, takeFromEngine(t, p.Image()), "ko-app"),
		describeImage(t, openArchive(t, p.Path("../ko.tar")), "ko-app"))
}

func TestSkaffoldsKoArtifactOnABaseInTheEngine(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	p := harness.EmptyProject(t).WriteAll(koProject).
		WriteAll(map[string]string{"skaffold.yaml": `apiVersion: skaffold/v4beta11
build:
  artifacts:
    - image: NAME
      ko: {fromImage: "busybox:1.37", main: ./cmd/site, flags: [-tags=pro], ldflags: [-X main.version=2]}`})
	p.Run("build", "--load", "--nodes", harness.Worker())
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "2 pro hello", harness.Worker())
}
