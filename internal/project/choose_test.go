package project

import (
	"fmt"
	"testing"

	"github.com/devload/devload/internal/base/problem"
)

func TestFileThatBuildsTheDockerfileWinsOverIt(t *testing.T) {
	useBuildxStandIn(t)
	const bake = `{"group": {"default": {"targets": ["web"]}}, "target": {"web": {"tags": ["baked"], %s}}}`
	for _, c := range []struct{ file, text, name, image, stage string }{
		{"compose.yaml", "services: {web: {image: 'site:dev', build: {target: dev}}}", "", "site:dev", "dev"},
		{"compose.yaml", "services: {web: {build: {dockerfile: Dockerfile.dev}}}", "", "shop:dev", ""},
		{"compose.yaml", "services: {db: {image: postgres}} # build: .", "", "shop:dev", ""},
		{"compose.yaml", "services: {web: {build: ., profiles: [all]}}", "", "shop:dev", ""},
		{"compose.yaml", "services: {web: {build: ., profiles: [all]}}", "web", "shop-web:latest", ""},
		{"compose.yaml", "services: {web: {build: .}}", "shop", "shop:dev", ""},
		{"compose.yaml", "services: {shop: {build: .}}", "shop", "shop-shop:latest", ""},
		{"docker-bake.json", fmt.Sprintf(bake, `"target": "dev"`), "", "baked:latest", "dev"},
		{"docker-bake.json", fmt.Sprintf(bake, `"output": ["type=local,dest=bin"]`), "", "shop:dev", ""},
		{"docker-bake.json", `{"target": {}}`, "", "shop:dev", ""},
	} {
		inFolder(t, "shop", map[string]string{"Dockerfile": "", "main.go": goMain, c.file: c.text})
		options := Options{}
		if c.name != "" {
			options.Names = []string{c.name}
		}
		project := mustLoad(t, options)
		want(t, "the image with "+c.text, namesOf(project.Images), c.image)
		want(t, "its stage", dockerfileAt(t, project, 0).Target, c.stage)
		if c.image != "shop:dev" {
			want(t, "the notes", project.Notes, nil)
		}
	}
}

func TestDockerfileBesideAComposeFileCanStillBeChosen(t *testing.T) {
	files := map[string]string{"Dockerfile": "", "compose.yaml": "services: {web: {build: .}}"}
	inFolder(t, "shop", files)
	for _, options := range []Options{{File: "Dockerfile"}, {Context: "."}, {WantsDockerfile: true}} {
		want(t, fmt.Sprintf("%+v", options), namesOf(mustLoad(t, options).Images), "shop:dev")
	}
	written, _ := initAndLoad(t)
	want(t, "what init writes", written.Names, []string{"shop-web:latest"})

	files[FileName] = "preload: [redis:7]"
	inFolder(t, "shop", files)
	want(t, "the image beside settings", namesOf(mustLoad(t, Options{}).Images), "shop-web:latest")
}

func TestOneNameForSeveralServicesMeansTheDockerfile(t *testing.T) {
	for services, image := range map[string]string{
		"web: {build: .}": "shop-web:latest", "web: {build: .}, worker: {build: .}": "shop:dev",
	} {
		inFolder(t, "shop", map[string]string{"Dockerfile": "", "compose.yaml": "services: {" + services + "}"})
		want(t, services, namesOf(mustLoad(t, Options{WantsOneImage: true}).Images), image)
	}
}

func TestFileBesideTheDockerfileThatCannotBeRead(t *testing.T) {
	inFolder(t, "shop", map[string]string{"Dockerfile": "", "compose.yaml": "services: {web: {build: {target: [a]}}}"})
	_, err := Load(t.Context(), Options{})
	want(t, "the code", problem.CodeOf(err), problem.Config)
	wantText(t, fmt.Sprint(err), "compose.yaml:1: ", "pass -f Dockerfile")

	inFolder(t, "shop", map[string]string{"Dockerfile": "", "docker-bake.hcl": `target "default" {}`})
	t.Setenv("PATH", t.TempDir())
	project := mustLoad(t, Options{})
	want(t, "the image without buildx", namesOf(project.Images), "shop:dev")
	wantText(t, fmt.Sprint(project.Warnings), "Dockerfile is built by itself", "install Docker's buildx")
}

func TestMisspeltKeyOfABakeFile(t *testing.T) {
	useBuildxStandIn(t)
	inFolder(t, "shop", map[string]string{
		"docker-bake.json": `{"group": {"default": {"targets": ["web"]}}, "target": {"web": {}}}`,
		"docker-bake.hcl":  "TAG = \"a\"\ntarget \"web\" {\n  args = { any = \"${TAG}\" }\n  secrets = [\"id=a\"]\n}\n",
	})
	want(t, "the warnings", mustLoad(t, Options{}).Warnings,
		[]string{"docker-bake.hcl:4: devload does not honour secrets, and builds without it"})
}

func TestNamedFileThatIsEmptyIsNotTakenForDevloads(t *testing.T) {
	inFolder(t, "shop", map[string]string{"compose.yaml": "# To do.\n"})
	_, err := Load(t.Context(), Options{File: "compose.yaml"})
	wantText(t, fmt.Sprint(err), "compose.yaml is empty")
}
