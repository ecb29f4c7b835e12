package project

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// skaffoldSurroundings give each key what it needs to have an effect.
func skaffoldSurroundings(repository string) map[string]string {
	artifact := func(keys string) string { return "build: {artifacts: [{" + keys + "}]}" }
	const hooks = "hooks: {before: [{command: [pwd]}], after: [{command: [pwd]}]}"
	const custom = "custom: {buildCommand: 'true'}"
	const release = "helm: {releases: [{name: web}]}"
	const thirdPartys = "helm: {releases: [{name: web, remoteChart: web}]}"
	const withHelm = "deploy: {helm: {releases: [{namespace: helm}]}}"
	const patch = "{path: /build/artifacts/0/docker/target, value: patched}"
	return map[string]string{
		"": "{apiVersion: skaffold/v4beta14, kind: Config, build: {artifacts: [{image: web}]}}",

		"build.hooks":                      "build: {" + hooks + "}",
		"build.artifacts[].hooks":          artifact(custom + ", " + hooks),
		"build.artifacts[].custom":         artifact(custom),
		"build.artifacts[].docker.secrets": artifact("docker: {secrets: [{id: key}]}"),
		"build.artifacts[].kaniko":         artifact("kaniko: {}"),
		"build.artifacts[].ko":             artifact("ko: {}"),
		"build.artifacts[].sync.manual":    artifact("sync: {manual: [{src: src, dest: /src}]}"),
		"build.artifacts[].requires": "build: {artifacts: [{requires: [{image: base}]}, " +
			"{image: base}, {image: other}]}",
		"build.artifacts[].ko.dependencies.ignore": artifact("ko: {dependencies: {paths: [sub]}}"),

		"deploy.helm":    "deploy: {" + release + "}",
		"deploy.kubectl": "deploy: {kubectl: {}}",
		"manifests":      withHelm,
		"manifests.helm": "manifests: {" + release + "}",

		"deploy.helm.releases[].setValueTemplates":    "deploy: {" + thirdPartys + "}",
		"manifests.helm.releases[].setValueTemplates": "manifests: {" + thirdPartys + "}",

		"portForward": "portForward: [{resourceType: service, resourceName: web, port: 80}]",

		"profiles": "{build: {artifacts: [{docker: {target: own, network: none}}]}, " +
			"profiles: [{name: p, activation: [{command: dev}], patches: [" + patch + "]}]}",
		"profiles[].patches[].from":         "profiles: [{patches: [{op: copy, from: /apiVersion}]}]",
		"profiles[].requiresAllActivations": "profiles: [{activation: [{}, {command: build}]}]",
		"profiles[].name": "{requires: [{path: sub, activeProfiles: [{name: other, activatedBy: [other]}]}], " +
			"profiles: [{name: p}]}",

		"metadata.name":                           "requires: [{configs: [other]}]",
		"requires":                                "requires: [{}]",
		"requires[].configs":                      "requires: [{path: sub}]",
		"requires[].activeProfiles":               "requires: [{path: sub, activeProfiles: [{name: none}]}]",
		"requires[].activeProfiles[].activatedBy": "requires: [{activeProfiles: [{name: other}]}]",
		"requires[].git":                          fmt.Sprintf("requires: [{git: {repo: %q}}]", repository),
	}
}

func shell(t *testing.T, script string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), "sh", "-c", script).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// useEngineThatHasEveryImage lets a custom command succeed, so that the hooks after it run.
func useEngineThatHasEveryImage(t *testing.T) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Api-Version", "1.47")
		fmt.Fprintf(w, `{"ApiVersion": "1.47", "Id": "sha256:%064d"}`, 0)
	}))
	t.Cleanup(server.Close)
	t.Setenv("DEVLOAD_ENGINE", "docker")
	t.Setenv("DOCKER_HOST", "tcp://"+server.Listener.Addr().String())
}

func TestEveryKeyOfSkaffold(t *testing.T) {
	useEngineThatHasEveryImage(t)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	repository := t.TempDir()
	required := artifacts("[{image: required}]") + "profiles: [{name: other, build: {artifacts: [{image: changed}]}}]"
	f := newFormat(t, "skaffold", "skaffold.yaml", skaffoldSurroundings(repository),
		map[string]string{"sub/skaffold.yaml": required})
	commit := func(name string) {
		shell(t, fmt.Sprintf("cd %q && git init -qb main && mkdir -p sub && echo %q >skaffold.yaml && "+
			"echo %q >sub/skaffold.yaml && git add . && git -c user.name=a -c user.email=a@example.test commit -qm a",
			repository, "build: {artifacts: [{image: "+name+"}]}", "build: {artifacts: [{image: sub}]}"))
	}
	commit("first")

	f.checkListIsCurrent(t)
	for _, key := range f.keys() {
		if key != "requires[].git.sync" {
			f.checkKey(t, key)
		}
	}
	f.checkUnknownKeys(t, "manifests.kustomize", "manifests.remoteManifests")
	for _, key := range f.keys() {
		f.checkKeyInProfiles(t, key)
	}

	// This key shows only once the repository has moved on.
	synced, frozen := f.documents(t, "requires[].git.sync", f.samples["requires[].git.sync"])
	commit("second")
	clear(f.observed)
	wantText(t, f.observe(t, frozen).effects, "first:dev")
	wantText(t, f.observe(t, synced).effects, "second:dev")
}

// checkKeyInProfiles checks that a key means the same in a profile, and in a profile's patch.
func (f *format) checkKeyInProfiles(t *testing.T, key string) {
	t.Helper()
	section := strings.TrimSuffix(strings.Split(key, ".")[0], "[]")
	if slices.Contains([]string{"apiVersion", "kind", "metadata", "profiles", "requires"}, section) {
		return
	}
	without, with := f.documents(t, key, f.samples[key])
	wanted := f.observe(t, with)
	for way, profile := range map[string]map[string]any{
		"a profile": {section: with[section]},
		"a patch":   {"patches": []any{map[string]any{"op": "add", "path": "/" + section, "value": with[section]}}},
	} {
		profile["name"], profile["activation"] = "p", []any{map[string]any{"command": "dev"}}
		document := maps.Clone(without)
		document["profiles"] = []any{profile}
		if got := f.observe(t, document); fmt.Sprint(got) != fmt.Sprint(wanted) {
			t.Errorf("%s in %s gives %+v, want %+v", key, way, got, wanted)
		}
	}
}
