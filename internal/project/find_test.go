package project

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
)

const goMain = "package main\n"

func TestFirstDescriptionWinsAndTheOthersAreNamed(t *testing.T) {
	files := map[string]string{
		FileName:        "images: [{name: own, go: {}}]",
		"skaffold.yml":  "apiVersion: skaffold/v4\nbuild: {artifacts: [{image: skaffolds}]}",
		"Containerfile": "",
		"main.go":       goMain,
		"compose.yaml":  "services: {web: {build: .}}",
	}
	for _, step := range []struct{ file, image, note string }{
		{
			FileName, "own:dev",
			"[Building from devload.yaml, and passing over skaffold.yml and Containerfile and compose.yaml]",
		},
		{"skaffold.yml", "skaffolds:dev", "[Building from skaffold.yml, and passing over compose.yaml]"},
		{
			"Containerfile", "shop:dev",
			"[Building from Containerfile, and passing over the Go builder and compose.yaml]",
		},
		{"main.go", "shop:dev", "[Building from the Go builder, and passing over compose.yaml]"},
		{"compose.yaml", "shop-web:latest", "[]"},
	} {
		inFolder(t, "shop", maps.Clone(files))
		project := mustLoad(t, Options{})
		want(t, "the image of "+step.file, namesOf(project.Images), step.image)
		want(t, "the note", fmt.Sprint(project.Notes), step.note)
		delete(files, step.file)
	}
}

func TestComposeFileThatBuildsNothingIsNoProject(t *testing.T) {
	inFolder(t, "shop", map[string]string{"compose.yaml": "services: {db: {image: postgres}}", "api/Dockerfile": ""})
	_, err := Load(t.Context(), Options{})
	wantText(t, fmt.Sprint(err), "nothing to build", "`devload init`")
}

func TestProjectIsFoundFromASubfolderOfItsRepository(t *testing.T) {
	root := inFolder(t, "shop", map[string]string{"Dockerfile": "", "src/deep/a.js": "", "other/.git/HEAD": ""})
	home, _ := Home("")
	t.Chdir("src/deep")
	project := mustLoad(t, Options{})
	want(t, "the project", plainTargets(project),
		[]build.Target{{Name: "shop:dev", Builder: &build.Dockerfile{Context: root}}})
	wantText(t, fmt.Sprint(project.Notes), root)
	fromBelow, _ := Home("")
	want(t, "the home", fromBelow, home)

	t.Chdir("../../other")
	_, err := Load(t.Context(), Options{})
	wantText(t, fmt.Sprint(err), "nothing to build")
}

func TestSearchStaysOutOfSharedFolders(t *testing.T) {
	root := inFolder(t, "shared", map[string]string{"Dockerfile": "", "mine/a.txt": ""})
	if err := os.Chmod(root, 0o777|os.ModeSticky); err != nil {
		t.Fatal(err)
	}
	t.Chdir("mine")
	_, err := Load(t.Context(), Options{})
	wantText(t, fmt.Sprint(err), "nothing to build")
}

func TestNamedDockerfileMeansWhatItDoesToDocker(t *testing.T) {
	root := inFolder(t, "shop", map[string]string{
		FileName: clean, "Dockerfile.dev": "", "worker.Dockerfile": "", "api/Dockerfile": "", "docker/Dockerfile": "",
		"recipe": "# syntax=docker/dockerfile:1\nFROM scratch\n",
	})
	home, _ := Home("")
	for _, c := range []struct{ file, context, name, path string }{
		{"Dockerfile.dev", "", "shop:dev", "Dockerfile.dev"},
		{"worker.Dockerfile", "", "worker:dev", "worker.Dockerfile"},
		{"api/Dockerfile", "", "api:dev", "api/Dockerfile"},
		{"docker/Dockerfile", "", "shop:dev", "docker/Dockerfile"},
		{"", "api", "api:dev", "api/Dockerfile"},
		{"recipe", "api", "shop:dev", "recipe"},
	} {
		project := mustLoad(t, Options{File: c.file, Context: c.context})
		builder := &build.Dockerfile{Context: filepath.Join(root, c.context), File: filepath.Join(root, c.path)}
		want(t, c.path, plainTargets(project), []build.Target{{Name: c.name, Builder: builder}})
		want(t, "whether the record keeps the other images", project.Partial, true)
		own, _ := Home(c.file)
		want(t, "the home", own, home)
	}
}

func TestGoProgramWithKosFilesIsBuiltAsKoWould(t *testing.T) {
	root := inFolder(t, "shop", map[string]string{
		"cmd/a/main.go": goMain, "cmd/b/main.go": goMain, "cmd/b/kodata/x": "",
	})
	want(t, "the project", plainTargets(mustLoad(t, Options{})), []build.Target{
		{Name: "a:dev", Builder: &build.Go{Dir: root, Package: "./cmd/a"}},
		{Name: "b:dev", Builder: &build.Ko{Dir: root, Package: "./cmd/b"}},
	})
}

func TestKosFileNamesProgramsAnywhere(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		".ko.yaml":             "builds: [{main: ./services/api}, {dir: cmd/a}]",
		"services/api/main.go": goMain, "cmd/a/main.go": goMain,
	})
	want(t, "the images", namesOf(mustLoad(t, Options{}).Images), "a:dev api:dev")
}

func TestNamedDockerfileOfTheProjectGetsAWarning(t *testing.T) {
	inFolder(t, "shop", map[string]string{FileName: clean, "api/Dockerfile": ""})
	byItself := mustLoad(t, Options{Context: "api"})
	wantText(t, fmt.Sprint(byItself.Warnings), "devload.yaml:2; `devload build api:dev` in")
}

func TestProfileOfAFileThatHasNone(t *testing.T) {
	inFolder(t, "shop", map[string]string{FileName: clean})
	wantText(t, fmt.Sprint(mustLoad(t, Options{Profiles: []string{"dev"}}).Warnings), "the profile dev has no effect")
}

func TestSelect(t *testing.T) {
	project := &Project{}
	const names = "api:dev api:debug localhost:5000/web:v1 ghcr.io/a/db:dev ghcr.io/b/db:dev x/api:dev"
	for name := range strings.FieldsSeq(names) {
		project.Images = append(project.Images, imageOf(name, nil))
	}
	for name, wanted := range map[string]string{
		"api":                         "api:dev api:debug",
		"docker.io/library/api:debug": "api:debug",
		"localhost:5000/web":          "localhost:5000/web:v1",
		"web":                         "localhost:5000/web:v1",
		"a/db:dev":                    "ghcr.io/a/db:dev",
	} {
		got, err := project.Select([]string{name})
		want(t, name, namesOf(got)+fmt.Sprint(err), wanted+"<nil>")
	}
	for name, wanted := range map[string]string{
		"api:v1": "has no image", "eb": "has no image", "db": "could mean ghcr.io/a/db or ghcr.io/b/db",
	} {
		_, err := project.Select([]string{name})
		want(t, "the code", problem.CodeOf(err), problem.Usage)
		wantText(t, fmt.Sprint(err), wanted)
	}
}

func TestNamingAnImageBringsWhatItNeeds(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		FileName: `images:
  - {name: os, dockerfile: {file: os}}
  - {name: base, dockerfile: {file: base}}
  - {name: ghcr.io/acme/data, dockerfile: {file: os}}
  - {name: api, needs: [data], go: {base: "base:dev"}}
  - {name: near, dockerfile: {file: near}}
  - {name: nginx, dockerfile: {file: nginx}}`,
		"os": "FROM scratch", "base": "FROM os:dev", "near": "FROM base", "nginx": "FROM nginx",
	})
	project := mustLoad(t, Options{})
	neededBy := func(name string) ([]spec.Image, []string) {
		asked, _ := project.Select([]string{name})
		ctx, warnings := hearWarnings(t)
		needed := project.NeededForBuild(ctx, asked, "", build.Options{})
		return needed, *warnings
	}
	needed, _ := neededBy("api")
	want(t, "what api needs", namesOf(needed), "base:dev ghcr.io/acme/data:dev os:dev")
	_, warnings := neededBy("near")
	wantText(t, fmt.Sprint(warnings), "near:dev reads base, which is not the project's base:dev")
	_, warnings = neededBy("nginx")
	want(t, "the warnings for an image on its public namesake", len(warnings), 0)
}

func TestBakeFileWithoutBuildx(t *testing.T) {
	inFolder(t, "shop", map[string]string{"docker-bake.hcl": `target "default" {}`})
	t.Setenv("PATH", t.TempDir())
	_, err := Load(t.Context(), Options{})
	wantText(t, fmt.Sprint(err), "docker-bake.hcl", "install Docker's buildx")
}

func TestFolderOfAProjectAboveGetsAWarning(t *testing.T) {
	root := inFolder(t, "shop", map[string]string{
		"compose.yaml": "services:\n  web: {image: 'site:1', build: web}", "web/Dockerfile": "", "other/Dockerfile": "",
		"go/.ko.yaml": "", "go/cmd/api/main.go": goMain, "plain/cmd/api/main.go": goMain,
	})
	for folder, warning := range map[string]string{
		"web": "`devload build site:1` in " + root, "go/cmd/api": "`devload build api:dev` in " + root + "/go",
		"other": "[]", "plain/cmd/api": "[]",
	} {
		t.Chdir(filepath.Join(root, folder))
		wantText(t, fmt.Sprint(mustLoad(t, Options{}).Warnings), warning)
	}
}

func TestNamedFolder(t *testing.T) {
	root := inFolder(t, "shop", map[string]string{
		"Dockerfile": "", ".ko.yaml": "", "cmd/api/main.go": goMain, "docs/a.txt": "", "svc/Dockerfile": "",
		"compose.yaml": "services: {web: {build: .}}",
	})
	want(t, "a Go program", plainTargets(mustLoad(t, Options{Context: "./cmd/api"})),
		[]build.Target{{Name: "api:dev", Builder: &build.Ko{Dir: root, Package: "./cmd/api"}}})
	for name, advice := range map[string]string{"svc": "write ./svc", "web": "pass -f compose.yaml"} {
		_, err := mustLoad(t, Options{Context: "."}).Select([]string{name})
		wantText(t, fmt.Sprint(err), advice)
	}
	t.Chdir("docs")
	_, err := Load(t.Context(), Options{Context: "."})
	wantText(t, fmt.Sprint(err), "nothing to build in "+filepath.Join(root, "docs"))
}

func TestBaseThatIsNeededUnderTheNewTag(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		FileName: "images: [{name: child, go: {base: 'base:v7'}}, {name: base}]", "Dockerfile": "",
	})
	project := mustLoad(t, Options{})
	needed := project.NeededForBuild(t.Context(), project.Images[:1], "v7", build.Options{})
	want(t, "what the child needs", namesOf(needed), "base:dev")
}
