//go:build integration && projects

package build

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/projects"
)

// realProject is a real project in a user's folder.
type realProject struct {
	*harness.Project
	*projects.Copy
	source *projects.Project
}

func openProject(t *testing.T, kind projects.Kind) *projects.Project {
	t.Helper()
	source, err := projects.Open(t.Context(), kind)
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, source.Close()) })
	return source
}

// copyOf gives each step a key of its own in BuildKit's cache, so that no other run's result stands in for it.
func copyOf(t *testing.T, source *projects.Project) realProject {
	t.Helper()
	p := realProject{Project: harness.EmptyProject(t), source: source}
	var err error
	p.Copy, err = source.Write(p.Project.Dir)
	harness.Check(t, err)
	p.Project.Edit("Dockerfile", "WORKDIR", "ARG RUN_OF="+p.Name+"\nWORKDIR")
	return p
}

func (p realProject) buildWarm() harness.Outcome {
	p.T.Helper()
	built := p.Run("build", "--platform=linux/amd64", "-v")
	harness.WantText(p.T, built.Stdout, "as a warm build")
	return built
}

// wantAsCold compares the last build with `docker build --no-cache`, less what two of those differ in.
func (p realProject) wantAsCold(after string) {
	p.T.Helper()
	cold := func() map[string]string {
		p.Docker("build", "--quiet", "--no-cache", "--provenance=false", "--tag", p.Image()+"-cold", ".")
		return describeImage(p.Project, p.Image()+"-cold")
	}
	warm, first := describeImage(p.Project, p.Image()), cold()
	differing := differingKeys(warm, first)
	if len(differing) > 0 {
		noise := differingKeys(first, cold())
		p.T.Logf("after %s, two cold builds differ in %d of %d paths", after, len(noise), len(first))
		differing = slices.DeleteFunc(differing, func(name string) bool { return slices.Contains(noise, name) })
	}
	if len(differing) > 0 {
		p.T.Errorf("after %s, the warm build differs from a cold one in %q", after, differing)
	}
}

func differingKeys(a, b map[string]string) []string {
	all := maps.Clone(a)
	maps.Copy(all, b)
	maps.DeleteFunc(all, func(name, _ string) bool { return a[name] == b[name] })
	return slices.Sorted(maps.Keys(all))
}

// npmLogTime matches the time in the name of npm's log, which two cold builds never share.
var npmLogTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d_]+Z`)

// describeImage returns the config, the history, and each path of an image. It also looks into the application's jar.
func describeImage(p *harness.Project, image string) map[string]string {
	t := p.T
	t.Helper()
	described := map[string]string{
		"the config":  p.Docker("image", "inspect", "--format={{json .Config}}", image),
		"the history": p.Docker("history", "--no-trunc", "--format={{.CreatedBy}}", image),
	}
	container := p.Docker("create", image, "none")
	defer p.Docker("rm", container)
	export := p.Program("docker", "export", container)
	stream, err := export.StdoutPipe()
	harness.Check(t, errors.Join(err, export.Start()))
	for files := tar.NewReader(stream); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		harness.Check(t, err)
		content, err := io.ReadAll(files)
		harness.Check(t, err)
		name := npmLogTime.ReplaceAllString(header.Name, "")
		described[name] = fmt.Sprint(header.Typeflag, header.Mode, header.Uid, header.Gid, header.Linkname,
			sha256.Sum256(content))
		if jar, err := zip.NewReader(bytes.NewReader(content), header.Size); err == nil && name == "app/app.jar" {
			for _, each := range jar.File {
				described[header.Name+"!"+each.Name] = fmt.Sprint(each.CRC32, each.UncompressedSize64)
			}
		}
	}
	harness.Check(t, export.Wait())
	return described
}

// series describes the edits that one project gets.
type series struct {
	prepare func(p realProject)
	// added is a file that reaches the image, with its content.
	added, content string
	flag           [2]string // A text of the Dockerfile, and the same with another flag.
	base           string
	// kept is in the path of a download that the first build makes, and no later one should.
	kept string
}

// smallGoProgram takes the scaffold's place, since each cold build of that takes minutes. xxhash has assembly.
const smallGoProgram = `package main

import "github.com/cespare/xxhash/v2"

func main() { println("unedited", xxhash.Sum64String("")) }
`

func useSmallGoProgram(p realProject) {
	p.Write("cmd/main.go", smallGoProgram)
	p.Write(projects.Operator.EditedFile, "package controller\n")
	p.Project.Edit("Dockerfile", "cmd/main.go", "./cmd")
}

const twoStagesOfPython = `FROM python:3.12-slim AS build
ARG RUN_OF=%s
RUN python -m venv /venv
COPY . /app
RUN /venv/bin/pip install -r /app/requirements.txt

FROM python:3.12-slim
COPY --from=build /venv /venv
COPY --from=build /app /app
`

func TestWarmBuildsEqualColdOnes(t *testing.T) {
	harness.Slow(t)
	for _, c := range []struct {
		kind projects.Kind
		series
	}{
		{projects.Operator, series{
			prepare: useSmallGoProgram, added: "cmd/more.go", content: "package main\n\nfunc init() { println(1) }\n",
			flag: [2]string{"go build -a", "go build -a -trimpath -ldflags='-s -w'"},
			base: "golang:1.26", kept: "xxhash",
		}},
		{projects.Rust, series{
			added: "build.rs", content: `fn main() { println!("cargo::rustc-link-arg=-s"); }`,
			flag: [2]string{"--release", "--release --config profile.release.opt-level=0"}, base: "rust:1",
			kept: "tokio-1",
			// Each cold build would take a minute.
			prepare: func(p realProject) { p.Write(".cargo/config.toml", "[profile.release]\nopt-level = 0\n") },
		}},
		{projects.Spring, series{
			added: "src/main/java/com/example/More.java", content: "package com.example;\nclass More {}\n",
			flag: [2]string{"-DskipTests", "-DskipTests -Dmaven.compiler.debug=false"},
			base: "maven:3.9-eclipse-temurin-21", kept: "spring-web",
		}},
		{projects.TypeScript, series{
			added: "src/more.ts", content: "export const more = 1;\n",
			flag: [2]string{"run build", "run build -- --sourceMap"}, base: "node:22-slim", kept: "typescript-",
		}},
		{projects.FastAPI, series{
			prepare: func(p realProject) { p.Write("Dockerfile", fmt.Sprintf(twoStagesOfPython, p.Name)) },
			added:   "more.py", content: "more = 1\n",
			flag: [2]string{"pip install", "pip install --no-compile"}, base: "python:3.12-slim", kept: "starlette-",
		}},
	} {
		t.Run(c.kind.Name, func(t *testing.T) { c.run(copyOf(t, openProject(t, c.kind))) })
	}
}

func (s series) run(p realProject) {
	t := p.T
	if s.prepare != nil {
		s.prepare(p)
	}
	isKept := func(path string) bool { return strings.Contains(path, s.kept) && !strings.HasSuffix(path, "/") }
	p.buildWarm()
	if !slices.ContainsFunc(p.source.Mirror.TakeRequests(), isKept) {
		t.Fatalf("the first build has not fetched %s", s.kept)
	}
	edits := []struct {
		name string
		make func()
	}{
		{"a change", func() { p.Shell("grep -rl unedited . | xargs sed -i s/unedited/edited/").WantStatus(0) }},
		{"a new file", func() { p.Write(s.added, s.content) }},
		{"a deletion", func() {
			harness.Check(t, os.Remove(p.Path(s.added)))
			// With no other edit, all would be in BuildKit's cache.
			p.Shell("grep -rl '\"edited\"' . | xargs sed -i s/edited/again/").WantStatus(0)
		}},
		{"a new dependency", func() { harness.Check(t, p.AddDependency()) }},
		{"a changed flag", func() { p.Project.Edit("Dockerfile", s.flag[0], s.flag[1]) }},
		{"a changed base", func() {
			p.Write("../base/Dockerfile", "FROM "+s.base+"\nRUN echo "+p.Name+" >/changed")
			p.Docker("build", "--quiet", "--tag", p.Image()+"-base", "../base")
			p.Shell(fmt.Sprintf("sed -i 's/%s/%s-base/' Dockerfile", s.base, p.Image())).WantStatus(0)
		}},
	}
	for _, edit := range edits {
		edit.make()
		p.buildWarm()
		fetched := p.source.Mirror.TakeRequests()
		if at := slices.IndexFunc(fetched, isKept); at >= 0 {
			t.Errorf("after %s, the warm build has fetched %s again", edit.name, fetched[at])
		}
		p.wantAsCold(edit.name)
		p.source.Mirror.TakeRequests()
	}
	t.Logf("all %d builds were warm", 1+len(edits))
}

func TestWarmScaffoldIsTheSameProgram(t *testing.T) {
	harness.Slow(t)
	p := copyOf(t, openProject(t, projects.Operator))
	harness.WantText(t, p.buildWarm().Stderr, "without go's -a")
	harness.Check(t, p.Copy.Edit(p.Name))
	if said := p.buildWarm().Stderr; strings.Contains(said, "without go's -a") {
		t.Errorf("it is said again:\n%s", said)
	}
	p.Docker("build", "--quiet", "--no-cache", "--provenance=false", "--tag", p.Image()+"-cold", ".")
	differing := differingKeys(describeImage(p.Project, p.Image()), describeImage(p.Project, p.Image()+"-cold"))
	harness.WantEqual(t, "the differing paths", fmt.Sprint(differing), "[]")
}

// cgoFiles make a program that prints a number from a header, which lies outside the package that includes it.
var cgoFiles = map[string]string{
	"Dockerfile": "FROM golang:1.26 AS build\nARG RUN_OF=NAME\nWORKDIR /src\nCOPY . .\nARG NUMBER\n" +
		"RUN sleep 1 && echo \"#define NUMBER $NUMBER\" >number.h && ./build.sh\n" +
		"FROM debian:bookworm-slim\nCOPY --from=build /src/app /\nCMD [\"/app\"]\n",
	"build.sh": "#!/bin/sh\ngo build -a -v -o app .\n",
	"go.mod":   "module example.com/app\n\ngo 1.26\n",
	"main.go": "package main\n\nimport (\n\"fmt\"\n\"example.com/app/c\"\n)\n\n" +
		"func main() { fmt.Println(c.Number) }\n",
	"c/c.go": "package c\n\n// #include \"../number.h\"\nimport \"C\"\n\nvar Number = C.NUMBER\n",
}

func TestWarmBuildsOfCgoCannotSpoilEachOther(t *testing.T) {
	harness.Slow(t)
	openProject(t, projects.Operator)
	openProject(t, projects.Rust) // It has the Debian.
	p := realProject{Project: harness.EmptyProject(t).WriteAll(cgoFiles)}
	harness.Check(t, os.Chmod(p.Path("build.sh"), 0o755))
	for round := range 2 {
		// These two share their caches, and differ only in the header.
		var waits []func() harness.Outcome
		for _, side := range []string{"1", "2"} {
			waits = append(waits, p.Start(p.Command("build", "--platform=linux/amd64",
				"--tag="+side, fmt.Sprint("--build-arg=NUMBER=", side, round))))
		}
		for i, wait := range waits {
			harness.WantText(t, wait().WantStatus(0).Stdout, "as a warm build for go")
			printed := harness.PrintedBy(t, fmt.Sprint(p.Name, ":", i+1))
			harness.WantEqual(t, "the number", printed, fmt.Sprintf("%d%d", i+1, round))
		}
	}
	p.Project.Edit("Dockerfile", "ARG NUMBER", "ARG NUMBER=3")
	if said := p.buildWarm().Stderr; strings.Contains(said, " fmt\n") {
		t.Errorf("the standard library is compiled again:\n%s", said)
	}
	p.wantAsCold("a changed header")
}

// localLibraries installs a release and a snapshot that each hold a text. The project then takes both.
const localLibraries = `COPY text .
RUN for version in 1.0 2.0-SNAPSHOT; do [ ! -s text ] || { jar cf $version.jar text && \
      mvn -q install:install-file -Dfile=$version.jar -DgroupId=own -DartifactId=lib$version -Dversion=$version; } \
    done
RUN mvn dependency:go-offline`

func TestWarmMavenKeepsNothingThatAStepHasInstalled(t *testing.T) {
	harness.Slow(t)
	p := copyOf(t, openProject(t, projects.Spring))
	p.Project.Edit("Dockerfile", "RUN mvn dependency:go-offline", localLibraries)
	p.Project.Edit("Dockerfile", "-Dversion=$version", "-Dversion=$version -Dpackaging=jar")
	p.Project.Edit("Dockerfile", "-DskipTests", "-DskipTests && { find / -xdev -path '*/own/*.jar' >target/own.txt; }")
	p.Project.Edit("Dockerfile", "ENTRYPOINT", "COPY --from=build /app/target/own.txt /\nENTRYPOINT")
	installed := func() int {
		p.buildWarm()
		return len(strings.Fields(p.Docker("run", "--rm", "--network=none", "--entrypoint=cat", p.Image(), "/own.txt")))
	}
	p.Write("text", "first")
	harness.WantEqual(t, "the libraries", installed(), 2)
	p.Write("text", "")
	harness.WantEqual(t, "the libraries that the Dockerfile no longer installs", installed(), 0)
}

func TestWarmDevForgetsTheProjectsOwnCrates(t *testing.T) {
	harness.Slow(t)
	p := copyOf(t, openProject(t, projects.Rust))
	p.Write(".cargo/config.toml", "[profile.release]\nopt-level = 0\n")
	p.Write("src/bin/other.rs", "fn main() { println!(\"first\") }")
	p.Project.Edit("Dockerfile", "target/release/app /usr/local/bin/app", "target/release/ /usr/local/bin/")
	p.Project = p.InNamespace(harness.NewNamespace(t, ""))
	d := p.Dev("--nodes", harness.Worker(), "-v")
	run := func(script string) string {
		d.Await(`  build \S+  load `)
		return p.Docker("run", "--rm", "--network=none", p.Image(), "sh", "-c", script)
	}
	harness.WantEqual(t, "the program", run("other"), "first")
	first := d.Seen

	// Cargo itself would take a file of such an age for unchanged.
	p.Write("../other.rs", "fn main() { println!(\"older\") }")
	p.Shell("touch -d 2020-01-01 ../other.rs && mv ../other.rs src/bin").WantStatus(0)
	harness.WantEqual(t, "the edited program", run("other"), "older")
	p.Shell("rm -r src/bin").WantStatus(0)
	harness.WantEqual(t, "the deleted program", run("command -v other || echo gone"), "gone")
	if said := harness.ReadFile(t, d.Log)[first:]; strings.Contains(said, "Compiling tokio") {
		t.Errorf("the dependencies are compiled again:\n%s", said)
	}
	d.Interrupt()
}
