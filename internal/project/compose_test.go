package project

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/testkit/captest"
	"github.com/devload/devload/pkg/build"
)

func TestComposeProjectAsPeopleSaveIt(t *testing.T) {
	files := map[string]string{
		"compose.yaml": `x-labels: &labels {team: shop}
services:
  web:
    image: ${REGISTRY}/web:${TAG:-dev}
    env_file: [absent.env]
    extends: {file: common/base.yaml, service: built}
    build:
      args: [MODE=release, INHERITED, ABSENT]
      labels: *labels
      no_cache: "true"
      secrets: [{source: token, target: key}]
      additional_contexts: {base: "service:base", lib: ./lib}
  base: {build: base}
  db: {image: "postgres:17"}
secrets:
  token: {environment: TOKEN}
`,
		"compose.override.yaml": "services:\n  web:\n    build: {args: {MODE: debug}}\n",
		"common/base.yaml":      "services:\n  built:\n    build: {context: ../web, target: dev}\n",
		".env":                  "REGISTRY=registry.example\nINHERITED=1\n",
	}
	for form := range asPeopleSaveIt("") {
		saved := map[string]string{}
		for name, text := range files {
			saved[name] = asPeopleSaveIt(text)[form]
		}
		root := inFolder(t, "My Shop", saved)
		project := mustLoad(t, Options{})
		want(t, form+": the names", namesOf(project.Images), "myshop-base:latest registry.example/web:dev")
		got := *dockerfileAt(t, project, 1)
		got.Env = nil
		want(t, form, got, build.Dockerfile{
			Context:  filepath.Join(root, "web"),
			File:     "Dockerfile",
			Target:   "dev",
			Args:     map[string]string{"MODE": "debug", "INHERITED": "1"},
			Flags:    []string{"--label=team=shop", "--no-cache"},
			Secrets:  []build.Secret{{ID: "key", Env: "TOKEN"}},
			Contexts: map[string]string{"base": "docker-image://myshop-base:latest", "lib": filepath.Join(root, "lib")},
			Dir:      root,
		})
		want(t, "the warnings", fmt.Sprint(project.Warnings, project.Images[1].Warnings), "[] []")
	}
}

func TestComposeServicesThatAreSelected(t *testing.T) {
	inFolder(t, "shop", map[string]string{"docker-compose.yml": `name: store
services:
  web: {image: app, build: {context: ., tags: ["app:v1"]}}
  worker: {image: app, build: {context: ., tags: ["app:v1"]}}
  debug: {build: ., profiles: [tools]}`})
	for _, c := range []struct{ profile, name, images string }{
		{images: "app:latest app:v1"},
		{name: "worker", images: "app:latest app:v1"},
		{name: "debug", images: "store-debug:latest"},
		{profile: "tools", images: "store-debug:latest app:latest app:v1"},
	} {
		selected, err := mustLoad(t, Options{Profiles: strings.Fields(c.profile)}).Select(strings.Fields(c.name))
		want(t, fmt.Sprintf("%+v", c), namesOf(selected)+fmt.Sprint(err), c.images+"<nil>")
	}
	misspelt := mustLoad(t, Options{Profiles: []string{"typo"}})
	wantText(t, fmt.Sprint(misspelt.Warnings), "no service has the profile typo")
}

func TestComposeFilesThatCount(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		"compose.yaml":          "services: {web: {build: ., image: first}}",
		"compose.override.yaml": "services: {web: {image: override}}",
		"ci.yaml":               "services: {web: {image: ci}}",
	})
	want(t, "the named file's image", namesOf(mustLoad(t, Options{File: "compose.yaml"}).Images), "first:latest")
	merged := mustLoad(t, Options{EarlierFiles: []string{"compose.yaml"}, File: "ci.yaml"})
	want(t, "the named files' image", namesOf(merged.Images), "ci:latest")
	home, _ := Home("ci.yaml")
	want(t, "the name of the record", filepath.Base(home), FileName)
	t.Setenv("COMPOSE_FILE", "compose.yaml"+string(filepath.ListSeparator)+"ci.yaml")
	want(t, "the listed files' image", namesOf(mustLoad(t, Options{}).Images), "ci:latest")
}

func TestComposeSettingsThatAreNotHonoured(t *testing.T) {
	inFolder(t, "shop", map[string]string{"compose.yaml": `services:
  web:
    future: 1
    environment: [A=$UNSET_ELSEWHERE]
    build:
      privileged: true
      from_the_future: 1
      args: {A: $UNSET, B: "${UNSET:-}"}`})
	project := mustLoad(t, Options{})
	want(t, "the project's warnings", project.Warnings,
		[]string{"compose.yaml:8: $UNSET is not set, so it is left blank; export it, or put it in .env"})
	want(t, "the image's warnings", project.Images[0].Warnings, []string{
		"compose.yaml:3: devload does not honour future, and builds without it",
		"compose.yaml:6: devload does not honour privileged, and builds without it",
		"compose.yaml:7: devload does not honour from_the_future, and builds without it",
	})
}

func TestComposeMistakesGetTheirLine(t *testing.T) {
	const start = "services:\n  web:\n    build:\n      context: .\n"
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x, x, x, x, x, x, x, x, x]\n")
	for i := 1; i < 12; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for text, message := range map[string]string{
		start + "      target: [a]":                    "compose.yaml:5: services.web.build.target must be a string",
		start + "    image: ${NEEDED:?say which}":      "compose.yaml:5: ",
		start + "    extends: absent":                  "compose.yaml:5: cannot extend",
		start + "      context: again":                 `compose.yaml:5: mapping key "context" already defined`,
		start + "\ttarget: a":                          "compose.yaml:4: found a tab",
		start + "include: [absent.yaml]":               "compose.yaml:5: there is no file",
		start + "include: [bomb.yaml]":                 "bomb.yaml:1: with its aliases expanded",
		start + "    extends: {file: big, service: a}": "big is larger than 1 MiB",

		start + "    develop: {watch: [{path: ., action: Sync}]}": "5: services.web.develop.watch.0.action must be",
	} {
		inFolder(t, "shop", map[string]string{
			"compose.yaml": text, "bomb.yaml": bomb.String(), "big": strings.Repeat("#", yamlfile.MaxProjectSize+1),
		})
		captest.Run(t, 100, func() {
			_, err := Load(t.Context(), Options{})
			want(t, "the code", problem.CodeOf(err), problem.Config)
			wantText(t, fmt.Sprint(err), message)
		})
	}
}

func TestComposeEnvironmentFiles(t *testing.T) {
	inFolder(t, "shop", map[string]string{
		"compose.yaml":    "services: {web: {image: 'web:${TAG:-none}', build: .}}",
		".env/pyvenv.cfg": "",
		"first.env":       "BASE=v1\nTAG=first\n",
		"second.env":      "TAG=${BASE}-second\n",
	})
	want(t, "with a folder called .env", namesOf(mustLoad(t, Options{}).Images), "web:none")
	t.Setenv("COMPOSE_ENV_FILES", "first.env,second.env")
	want(t, "with listed files", namesOf(mustLoad(t, Options{}).Images), "web:v1-second")
	t.Setenv("TAG", "exported")
	want(t, "with an exported variable", namesOf(mustLoad(t, Options{}).Images), "web:exported")
}
