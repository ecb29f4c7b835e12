package project

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
)

const skaffoldHeader = "apiVersion: skaffold/v4beta11\nkind: Config\n"

func artifacts(list string) string { return skaffoldHeader + "build:\n  artifacts: " + list + "\n" }

func dockerfileAt(t *testing.T, project *Project, at int) *build.Dockerfile {
	t.Helper()
	builder, isOne := plainTargets(project)[at].Builder.(*build.Dockerfile)
	if !isOne {
		t.Fatalf("%s is built by %+v", project.Images[at].Name, project.Images[at].Builder)
	}
	return builder
}

func TestSkaffoldsDockerSettings(t *testing.T) {
	const text = skaffoldHeader + `x-args: &args {NUMBER: 1.10, INHERITED: null, ABSENT: null}
build:
  local: {concurrency: "2"}
  artifacts:
    - image: ghcr.io/acme/api
      context: api
      requires: [{image: base, alias: BASE}]
      docker:
        target: dev
        noCache: "true"
        network: Host
        addHost: ["db:10.0.0.1"]
        cliFlags: ["--label=by={{.FROM_FILE}}"]
        secrets: [{id: INHERITED}, {id: key, src: key.txt}]
        buildArgs:
          <<: *args
          NAME: "{{.IMAGE_REPO}} {{.IMAGE_NAME}} {{.IMAGE_TAG}}"
          LEVEL: '{{default "info" .LEVEL | upper}}'
    - image: base
`
	t.Setenv("INHERITED", "exported")
	variables := asPeopleSaveIt("# Local.\nexport FROM_FILE=\"the file\"\nINHERITED=hidden\n")
	for form, saved := range asPeopleSaveIt(text) {
		root := inFolder(t, "shop", map[string]string{
			"skaffold.yaml": saved, "skaffold.env": variables[form], "api/Dockerfile": "ARG BASE\nFROM $BASE",
		})
		project := mustLoad(t, Options{})
		want(t, form+": the jobs", project.Jobs, 2)
		want(t, form, dockerfileAt(t, project, 0), &build.Dockerfile{
			Context: filepath.Join(root, "api"),
			Target:  "dev",
			Args: map[string]string{
				"BASE": "base:dev", "NUMBER": "1.10", "INHERITED": "exported",
				"NAME": "ghcr.io/acme api dev", "LEVEL": "INFO",
			},
			Flags: []string{"--label=by=the file", "--add-host=db:10.0.0.1", "--network=host", "--no-cache"},
			Secrets: []build.Secret{
				{ID: "INHERITED", Env: "INHERITED"}, {ID: "key", File: filepath.Join(root, "key.txt")},
			},
			Dir: root,
			Env: map[string]string{"FROM_FILE": "the file", "INHERITED": "hidden"},
		})
	}
}

func TestSkaffoldsRulesForPaths(t *testing.T) {
	root := inFolder(t, "shop", map[string]string{
		"deploy/skaffold.yaml": artifacts("[{image: a, context: a}, "+
			"{image: b, context: b, docker: {dockerfile: shared}}, "+
			"{image: c, context: c}]") + "requires: [{path: ../lib}]",
		"lib/skaffold.yml": artifacts("[{image: lib, context: src}]"),
		"a/Dockerfile":     "", "deploy/a/Dockerfile": "", "b/text": "", "shared": "", "deploy/c/Dockerfile": "",
	})
	project := mustLoad(t, Options{File: "deploy/skaffold.yaml"})
	for at, context := range []string{"lib/src", "a", "b", "deploy/c"} {
		want(t, "the context", dockerfileAt(t, project, at).Context, filepath.Join(root, context))
	}
	want(t, "the shared file", dockerfileAt(t, project, 2).File, filepath.Join(root, "shared"))
	wantText(t, fmt.Sprint(project.Images[3].Warnings), "skaffold.yaml:4: skaffold would take the context")
}

func TestSkaffoldsProfiles(t *testing.T) {
	inFolder(t, "shop", map[string]string{"skaffold.yaml": artifacts("[{image: a}, {image: b}]") + `profiles:
  - {name: other, build: {artifacts: [{image: other}]}}
  - {name: empty, build: {artifacts: []}, patches: [{path: /deploy/anything, value: 1}]}
  - {name: rename, patches: [{path: /build/artifacts/0/image, value: renamed}]}
  - {name: search, patches: [{op: remove, path: /build/artifacts/image=a}]}
  - {name: move, patches: [{op: move, from: /build/artifacts/0, path: /build/artifacts/-}]}
  - name: dev
    activation: [{command: dev}]
    patches: [{op: add, path: /build/artifacts/-, value: {image: tools}}]
  - name: local
    activation: [{kubeContext: "^kind-", env: CLOUD=}]
    patches: [{op: add, path: /build/artifacts/0, value: {image: local}}]
  - name: both
    requiresAllActivations: true
    activation: [{env: CLOUD=yes}, {kubeContext: "!prod"}]
    build: {artifacts: [{image: both}]}`})
	for _, c := range []struct {
		profiles, context, cloud string
		purpose                  spec.Purpose
		names                    string
	}{
		{names: "a b"},
		{profiles: "empty", names: "a b"},
		{profiles: "other rename", names: "renamed"},
		{profiles: "rename other", names: "other"},
		{profiles: "search", names: "b"},
		{profiles: "move", names: "b a"},
		{purpose: spec.ToDevelop, names: "a b tools"},
		{purpose: spec.ToDevelop, profiles: "-dev", names: "a b"},
		{context: "kind-dev", names: "local a b"},
		{context: "kind-dev", cloud: "yes", names: "both"},
		{context: "prod", cloud: "yes", names: "a b"},
	} {
		t.Setenv("CLOUD", c.cloud)
		project := mustLoad(t, Options{
			Profiles: strings.Fields(c.profiles), Purpose: c.purpose, KubeContext: func() string { return c.context },
		})
		want(t, fmt.Sprintf("%+v", c), strings.ReplaceAll(namesOf(project.Images), ":dev", ""), c.names)
	}
	_, err := Load(t.Context(), Options{Profiles: []string{"typo"}})
	wantText(t, fmt.Sprint(err), `has no profile "typo"; it has other, empty`)
}

func TestSkaffoldsRequiredConfigs(t *testing.T) {
	named := func(name, rest string) string {
		return "---\n" + artifacts("[{image: "+name+"}]") + "metadata: {name: " + name + "}\n" + rest + "\n"
	}
	inFolder(t, "shop", map[string]string{
		"skaffold.yaml": artifacts("[{image: top}]") + `profiles: [{name: outer}]
requires: [{path: lib/all.yaml, configs: [web], activeProfiles: [{name: inner, activatedBy: [outer]}]}]`,
		"lib/all.yaml": named("base", "") + named("unused", "") +
			named("web", "requires: [{configs: [base]}]\nprofiles: [{name: inner, build: {artifacts: [{image: in}]}}]"),
	})
	for profile, names := range map[string]string{
		"": "base:dev web:dev top:dev", "outer": "base:dev in:dev top:dev", "inner": "base:dev in:dev top:dev",
	} {
		want(t, profile, namesOf(mustLoad(t, Options{Profiles: strings.Fields(profile)}).Images), names)
	}
}

func TestSkaffoldsConfigInAGitRepositoryIsFetchedOnlyToBuild(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	remote := inFolder(t, "remote", map[string]string{"app/skaffold.yaml": artifacts("[{image: remote}]")})
	script := "git init -qb main && git add . && git -c user.name=a -c user.email=a@example.test commit -qm first"
	if output, err := exec.CommandContext(t.Context(), "sh", "-c", script).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	inFolder(t, "shop", map[string]string{"skaffold.yaml": artifacts("[{image: own}]") +
		"requires: [{git: {repo: '" + remote + "', path: app, ref: main}}]"})

	unfetched := mustLoad(t, Options{})
	_, err := unfetched.Select(nil)
	wantText(t, fmt.Sprint(err), "skaffold.yaml:5: this repository has not been fetched")
	_, err = unfetched.Select([]string{"own"})
	want(t, "the error for an image that is here", err, nil)
	for _, purpose := range []spec.Purpose{spec.ToBuild, spec.ToLook} {
		want(t, "the images", namesOf(mustLoad(t, Options{Purpose: purpose}).Images), "remote:dev own:dev")
	}
}

func TestSkaffoldsKoAndKaniko(t *testing.T) {
	t.Setenv("VERSION", "1.2")
	root := inFolder(t, "shop", map[string]string{"skaffold.yaml": artifacts(`
    - {image: "ko://example.com/Shop/cmd/api", ko: {}}
    - {image: site, ko: {dir: site, fromImage: base, ldflags: ["-X v={{.Env.VERSION}}"]}, requires: [{image: base}]}
    - {image: base, kaniko: {contextSubPath: sub, target: dev, buildArgs: {A: b}, label: {c: d}, cache: {}}}`)})
	project := mustLoad(t, Options{})
	none := map[string]string{}
	want(t, "the project", plainTargets(project), []build.Target{
		{
			Name:    "example.com/shop/cmd/api:dev",
			Builder: &build.Ko{Dir: root, Package: "example.com/Shop/cmd/api", Labels: none},
		},
		{Name: "site:dev", Builder: &build.Ko{
			Dir: root + "/site", Base: "base:dev", Labels: none,
			Settings: &build.KoSettings{Ldflags: []string{"-X v=1.2"}},
		}},
		{Name: "base:dev", Builder: &build.Dockerfile{
			Context: root + "/sub", Target: "dev", Args: map[string]string{"A": "b"},
			Flags: []string{"--label=c=d"}, Dir: root,
		}},
	})
	want(t, "the warnings", len(project.Images[2].Warnings), 0)
}

func TestSkaffoldsKeyThatIsNotHonouredGetsAWarningWithItsLine(t *testing.T) {
	inFolder(t, "shop", map[string]string{"skaffold.yaml": artifacts(`
    - image: a
      sync: {infer: ["*"]}
      docker:
        squash: true
    - image: b
      kaniko:
        ignorePaths: [/var]
  local: {push: false}
profiles:
  - name: patched
    patches:
      - {op: add, path: /build/artifacts/1/future, value: 1}`)})
	project := mustLoad(t, Options{Profiles: []string{"patched"}})
	const warning = "skaffold.yaml:%d: devload does not honour %s, and builds without it"
	want(t, "a's", project.Images[0].Warnings, []string{fmt.Sprintf(warning, 8, "squash")})
	want(t, "b's", project.Images[1].Warnings,
		[]string{fmt.Sprintf(warning, 16, "future"), fmt.Sprintf(warning, 11, "ignorePaths")})
}

func TestSkaffoldsArtifactThatCannotBeBuiltFailsOnlyItself(t *testing.T) {
	inFolder(t, "shop", map[string]string{"skaffold.yaml": artifacts(`
    - {image: java, jib: {}}
    - {image: orphan, requires: [{image: absent}]}
    - image: broken
      docker: {buildArgs: {A: "{{nonsense}}"}}
    - image: hooked
      hooks: {before: [{command: ["false"], os: [plan9]}, {command: [sh, -c, "echo $SKAFFOLD_IMAGE; false"]}]}`)})
	for at, message := range []string{
		"skaffold.yaml:5: devload has no jib builder",
		"skaffold.yaml:6: it requires absent",
		"skaffold.yaml:8: the build argument A",
		"skaffold.yaml:10: the hook `sh -c echo $SKAFFOLD_IMAGE; false` failed: hooked:dev",
	} {
		_, err := build.Run(t.Context(), []build.Target{mustLoad(t, Options{}).Images[at].Target}, build.Options{})
		wantText(t, fmt.Sprint(err), message)
	}
}

func TestSkaffoldsCustomCommandThatIsDevloadDoesNotRunItself(t *testing.T) {
	inFolder(t, "shop", map[string]string{"Dockerfile": "ARG BASE", "skaffold.yaml": artifacts(`
    - {image: base, custom: {buildCommand: devload build}}
    - {image: app, custom: {buildCommand: ./build.sh}, requires: [{image: base, alias: BASE}]}`)})
	project := mustLoad(t, Options{})
	dockerfileAt(t, project, 0)
	want(t, "the script's plain builder", plainTargets(project)[1].Builder, nil)

	variables := map[string]string{"IMAGE": "app:1", "PUSH_IMAGE": "false", "BUILD_CONTEXT": ".", "BASE": "base:1"}
	for name, value := range variables {
		t.Setenv(name, value)
	}
	want(t, "the arguments within the script", dockerfileAt(t, mustLoad(t, Options{}), 1).Args,
		map[string]string{"BASE": "base:1"})
}

func TestSkaffoldsMistakesGetTheirLine(t *testing.T) {
	active := artifacts("[{image: a}]") + "profiles:\n  - name: p\n    activation: [{command: build}]\n    patches:\n"
	doubling := "      - {op: copy, from: /build, path: /build/copy%d}\n"
	var bomb strings.Builder
	for i := range 40 {
		fmt.Fprintf(&bomb, doubling, i)
	}
	for _, mistake := range []struct{ file, text, message string }{
		{"skaffold.yaml", artifacts("\n    - context: a"), "skaffold.yaml:5: this artifact has no name"},
		{"skaffold.yaml", artifacts("\n    - image: A"), `skaffold.yaml:5: "A:dev" is not an image name`},
		{"skaffold.yaml", artifacts("\n    - image: a\n      docker: {noCache: maybe}"), "skaffold.yaml:6: "},
		{"skaffold.yaml", artifacts("[]") + "requires:\n  - path: gone", "skaffold.yaml:6: the required file"},
		{
			"skaffold.yaml", skaffoldHeader + "requires:\n  - googleCloudStorage: {}",
			"skaffold.yaml:4: devload does not fetch",
		},
		{
			"skaffold.yaml", active + "      - {path: /build/artifacts/3/image}",
			"skaffold.yaml:9: a patch of the profile p",
		},
		{"skaffold.yaml", active + bomb.String(), "with its aliases expanded"},
		{"skaffold.env", "A=\"two\nlines\"\nnot a variable!\nSECRET=hidden\n", "skaffold.env:3: this is not KEY=VALUE"},
	} {
		files := map[string]string{"skaffold.yaml": artifacts("[{image: a}]")}
		files[mistake.file] = mistake.text
		inFolder(t, "shop", files)
		_, err := Load(t.Context(), Options{})
		want(t, "the code", problem.CodeOf(err), problem.Config)
		wantText(t, fmt.Sprint(err), mistake.message)
	}
}
