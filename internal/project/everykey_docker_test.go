package project

import (
	"encoding/json"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	composeschema "github.com/compose-spec/compose-go/v2/schema"
	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/driver/buildtool"
)

type jsonSchema struct {
	Ref               string `json:"$ref"`
	Type              any
	Enum              []any
	Items             *jsonSchema
	OneOf             []jsonSchema
	Properties        map[string]jsonSchema
	PatternProperties map[string]jsonSchema
	Definitions       map[string]jsonSchema
}

// addKeys gives each key that has none below it a sample of its type, and reports whether there are any.
func (s jsonSchema) addKeys(root jsonSchema, key string, samples map[string]any) bool {
	if s.Ref != "" {
		return root.Definitions[path.Base(s.Ref)].addKeys(root, key, samples)
	}
	hasKeys := s.Items != nil && s.Items.addKeys(root, key+"[]", samples)
	for _, choice := range s.OneOf {
		hasKeys = choice.addKeys(root, key, samples) || hasKeys
	}
	for _, child := range s.PatternProperties {
		hasKeys = child.addKeys(root, key+".*", samples) || hasKeys
	}
	for name, child := range s.Properties {
		hasKeys = true
		if own := strings.TrimPrefix(key+"."+name, "."); !child.addKeys(root, own, samples) {
			samples[own] = child.sample(root)
		}
	}
	return hasKeys
}

func (s jsonSchema) sample(root jsonSchema) any {
	kind := s.Type
	if kinds, isSeveral := kind.([]any); isSeveral {
		kind = kinds[0]
	}
	switch {
	case s.Ref != "":
		return root.Definitions[path.Base(s.Ref)].sample(root)
	case len(s.OneOf) > 0:
		return s.OneOf[0].sample(root)
	case len(s.Enum) > 0:
		return s.Enum[0]
	case kind == "boolean":
		return true
	case kind == "integer", kind == "number":
		return 3
	case kind == "array":
		return []any{"other"}
	case kind == "object":
		return map[string]any{"key": "other"}
	}
	return "other"
}

// composeSamples are for the keys whose values must make sense.
const composeSamples = `
include[].env_file: sub/other.env
include[].path: sub/other.yaml
include[].project_directory: src
secrets.*.file: sub/file
services.*.build.context: sub
services.*.build.extra_hosts: [other=127.0.0.1]
services.*.build.platforms: [linux/arm64]
services.*.build.secrets[].mode: 292
services.*.build.secrets[].uid: "3"
services.*.build.secrets[].gid: "3"
services.*.develop.watch[].ignore: sub
services.*.develop.watch[].include: sub
services.*.develop.watch[].path: src/sub
services.*.develop.watch[].exec.command: other
services.*.extends.file: sub/other.yaml
services.*.platform: linux/arm64
services.*.volumes[].source: ./lib
services.*.volumes[].type: bind
`

var composeSurroundings = map[string]string{
	"":        "services: {web: {build: {context: .}}}",
	"include": "include: [{path: sub/included.yaml}]",
	"secrets": "{services: {web: {build: {secrets: [web]}}}, secrets: {web: {external: true}}}",

	"services.*.build.secrets": "{services: {web: {build: {secrets: [{source: key}]}}}, " +
		"secrets: {key: {file: src/file}, other: {file: sub/file}}}",
	"services.*.build.ulimits": "services: {web: {build: {ulimits: {web: {soft: 1, hard: 5}}}}}",
	"services.*.develop":       "services: {web: {develop: {watch: [{action: sync, path: src, target: /src}]}}}",
	"services.*.extends": "services: {web: {extends: {service: base}}, base: {image: base}, " +
		"other: {image: other}}",
	"services.*.volumes":        "services: {web: {volumes: [{type: bind, source: ./src, target: /src}]}}",
	"services.*.volumes[].type": "services: {web: {volumes: [{type: volume, source: ./lib}]}}",
}

func TestEveryKeyOfCompose(t *testing.T) {
	f := newFormat(t, "compose", "compose.yaml", composeSurroundings, map[string]string{
		"sub/included.yaml": "services: {included: {build: {context: ., target: '${STAGE:-}'}}}",
		"sub/other.yaml":    "services: {base: {build: {target: other}}}",
		"sub/other.env":     "STAGE=other",
	})
	var root jsonSchema
	if err := json.Unmarshal([]byte(composeschema.Schema), &root); err != nil {
		t.Fatal(err)
	}
	f.samples = map[string]any{}
	root.addKeys(root, "", f.samples)
	if err := yaml.Unmarshal([]byte(composeSamples), &f.samples); err != nil {
		t.Fatal(err)
	}
	f.checkListIsCurrent(t)
	for _, key := range f.keys() {
		f.checkKey(t, key)
	}
	f.checkUnknownKeys(t, "services.*.develop.watch[].exec")
}

var bakeSurroundings = map[string]string{
	"": "{group: {default: {targets: [web]}}, target: {web: {context: .}, other: {target: other}}}",

	"function":            "{function: {web: {params: [], result: own}}, target: {web: {target: '${web()}'}}}",
	"group":               "{group: {web: {targets: [first]}}, target: {first: {context: .}}}",
	"target.*.cache-from": "target: {web: {cache-from: [{type: registry, ref: example.test/own}]}}",
	"target.*.matrix":     "target: {web: {matrix: {stage: [own]}, name: 'web-${stage}'}}",
	"target.*.name":       "target: {web: {matrix: {stage: [own]}, name: 'web-${stage}'}}",
	"target.*.output":     "target: {web: {output: [{type: docker}]}}",
	"target.*.secret":     "target: {web: {secret: [{id: own, src: src/file}]}}",
	"target.*.ssh":        "target: {web: {ssh: [{id: own, paths: [own.sock]}]}}",
	"variable":            "{variable: {web: {default: own}}, target: {web: {target: '${web}'}}}",
}

// resolvedByBuildx are gone from what `docker buildx bake --print` prints.
var resolvedByBuildx = []string{"function", "target.*.inherits", "target.*.matrix", "target.*.name", "variable"}

// useBuildxOrStandIn reports whether there is a real one. The stand-in prints the JSON file that it is given.
func useBuildxOrStandIn(t *testing.T) (isReal bool) {
	t.Helper()
	if buildtool.HasBuildx(t.Context()) {
		return true
	}
	useBuildxStandIn(t)
	return false
}

func useBuildxStandIn(t *testing.T) {
	t.Helper()
	folder := t.TempDir()
	script := "#!/bin/sh\nfor word; do case $word in --file=*) exec cat \"${word#--file=}\";; esac; done\n"
	if err := os.WriteFile(filepath.Join(folder, "docker"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", folder+string(filepath.ListSeparator)+os.Getenv("PATH"))
}

func TestEveryKeyOfBake(t *testing.T) {
	isReal := useBuildxOrStandIn(t)
	f := newFormat(t, "bake", "docker-bake.json", bakeSurroundings, nil)
	for _, name := range []string{"own.sock", "other.sock"} { // buildx looks at an agent's socket, even to print.
		listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", name)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
	}
	f.checkListIsCurrent(t)
	for _, key := range f.keys() {
		if isReal || !slices.ContainsFunc(resolvedByBuildx, func(each string) bool { return isAtOrBelow(key, each) }) {
			f.checkKey(t, key)
		} else {
			t.Logf("%s is not checked, since only buildx itself resolves it", key)
		}
	}
	// buildx itself checks the attributes under these keys.
	f.checkUnknownKeys(t, "function", "variable",
		"target.*.cache-from", "target.*.cache-to", "target.*.policy", "target.*.secret", "target.*.ssh")
}
