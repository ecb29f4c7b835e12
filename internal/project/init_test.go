package project

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/pkg/build"
)

// initResult is what Init has returned and said.
type initResult struct{ Names, Warnings []string }

func initAndLoad(t *testing.T) (initResult, *Project) {
	t.Helper()
	ctx, warnings := hearWarnings(t)
	names, err := Init(ctx, Options{File: FileName})
	if err != nil {
		t.Fatal(err)
	}
	project := mustLoad(t, Options{})
	want(t, "the names in the file", project.Names(), names)
	return initResult{Names: names, Warnings: *warnings}, project
}

func TestInitWritesWhatItFinds(t *testing.T) {
	root := inFolder(t, "shop", map[string]string{
		"main.go":                   goMain,
		"api/Dockerfile":            "",
		"api/Dockerfile.dev":        "",
		"api/worker.Dockerfile":     "",
		"api/Dockerfile.md":         "",
		"other/web/Containerfile":   "",
		"tools/gen/go.mod":          "module gen",
		"tools/gen/main.go":         goMain,
		"tools/no-module/main.go":   goMain,
		"vendor/lib/Dockerfile":     "",
		"web/Dockerfile.dev":        "",
		"web/node_modules/x/go.mod": "",
	})
	_, project := initAndLoad(t)
	want(t, "the project", plainTargets(project), []build.Target{
		{Name: "shop:dev", Builder: &build.Go{Dir: root, Package: "."}},
		{Name: "api:dev", Builder: &build.Dockerfile{Context: root + "/api"}},
		{Name: "api-dev:dev", Builder: &build.Dockerfile{Context: root + "/api", File: "Dockerfile.dev"}},
		{Name: "worker:dev", Builder: &build.Dockerfile{Context: root + "/api", File: "worker.Dockerfile"}},
		{Name: "web:dev", Builder: &build.Dockerfile{Context: root + "/web", File: "Dockerfile.dev"}},
		{Name: "other-web:dev", Builder: &build.Dockerfile{Context: root + "/other/web"}},
		{Name: "gen:dev", Builder: &build.Go{Dir: root, Package: "./tools/gen"}},
	})
}

func TestInitTakesNamesFromManifests(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		"api/Dockerfile":      "",
		"front/Dockerfile":    "",
		"front/k8s/pod.yaml":  pod("front", "acme/storefront", "redis:7"),
		"jobs/Dockerfile":     "",
		"jobs/pod.yaml":       pod("jobs", "postgres:17"),
		"k8s/base/all.yaml":   pod("all", "ghcr.io/acme/api:local"),
		"k8s/base/chart.yaml": "{{ not: yaml",
	})
	written, _ := initAndLoad(t)
	want(t, "the names", strings.Join(written.Names, " "), "ghcr.io/acme/api:local acme/storefront:dev jobs:dev")
}

func TestInitSaysWhatItCannotCarryOverAndRunsNothing(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		"Dockerfile": "ARG BASE\nFROM $BASE",
		"base":       "FROM scratch",
		"skaffold.yaml": `apiVersion: skaffold/v4
build:
  artifacts:
    - {image: base, docker: {dockerfile: base, buildArgs: {A: '{{cmd "touch" "ran"}}'}}}
    - image: app
      requires: [{image: base, alias: BASE}, {image: site}]
      hooks: {before: [{command: [touch, ran]}]}
    - {image: site, ko: {ldflags: [-s]}}
    - {image: script, custom: {buildCommand: touch ran}}
    - {image: java, jib: {}}`,
	})
	written, project := initAndLoad(t)
	wantText(t, fmt.Sprint(written.Warnings), "base:dev is written without its templates",
		"app:dev is written without its hooks", "script:dev is left out", "java:dev is left out")
	needed := project.NeededBy(t.Context(), project.Images[1:2], build.Options{})
	want(t, "what app needs", namesOf(needed), "base:dev site:dev")
	if _, err := os.Stat("ran"); err == nil {
		t.Error("one of the file's commands was run")
	}
}

func TestInitDoesNotNameAnImageAfterItsOwnBase(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		"redis/Dockerfile": "FROM redis:7", "redis/pod.yaml": pod("redis", "redis:7"),
	})
	written, _ := initAndLoad(t)
	want(t, "the names", written.Names, []string{"redis:dev"})
}

func TestInitSaysThatASecretsValueStaysBehind(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		".env":         "KEY=1",
		"compose.yaml": "services: {a: {build: {context: a, secrets: [key]}}}\nsecrets: {key: {environment: KEY}}",
	})
	written, _ := initAndLoad(t)
	wantText(t, fmt.Sprint(written.Warnings), "without the value of KEY")
}
