package project

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/clients"
)

// This file tests the promise that no setting is dropped in silence. It reads a project without a key and with it.
// The key must change what devload would do, or get a warning that names it, or be listed as irrelevant.

// format is another tool's file.
type format struct {
	file string
	// samples has a value for each key of the schema. In a key, * stands for a name, and [] for a list's entries.
	samples map[string]any
	// surroundings are merged into the file when the tested key has their key as a prefix. Many keys need others.
	surroundings map[string]string
	irrelevant   []string
	// folder is the project's folder.
	folder   string
	observed map[string]outcome // By the file's text.
}

// outcome is all that can be seen of a project from outside its reader.
type outcome struct {
	effects  string
	messages []string
	err      error
}

// projectFiles are what the samples refer to.
var projectFiles = map[string]string{
	"go.mod": "module example.test/shop\n", "main.go": goMain, "sub/main.go": goMain,
	"Dockerfile": "ARG OTHER\nFROM scratch\nCOPY src src\n", "sub/Dockerfile": "FROM scratch\n", "sub/file": "",
	"src/file": "", "src/sub/file": "", "lib/file": "", "sub/Dockerfile.dockerignore": "lib",
}

func newFormat(t *testing.T, name, file string, surroundings, moreFiles map[string]string) *format {
	t.Helper()
	f := &format{file: file, surroundings: surroundings, observed: map[string]outcome{}}
	for _, keys := range readTable[[]string](t, name+".irrelevant") {
		f.irrelevant = append(f.irrelevant, keys...)
	}
	if spec.MayExist(filepath.Join("testdata", name+".keys")) {
		f.samples = readTable[any](t, name+".keys")
	}
	files := maps.Clone(projectFiles)
	maps.Copy(files, moreFiles)
	f.folder = inFolder(t, "shop", files)
	return f
}

func readTable[Value any](t *testing.T, name string) (table map[string]Value) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err == nil {
		err = yaml.Unmarshal(text, &table)
	}
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func isAtOrBelow(key, above string) bool {
	return above == "" || key == above || strings.HasPrefix(key, above+".") || strings.HasPrefix(key, above+"[].")
}

func (f *format) isIrrelevant(key string) bool {
	return slices.ContainsFunc(f.irrelevant, func(each string) bool { return isAtOrBelow(key, each) })
}

// documents returns the file without the key, and with it.
func (f *format) documents(t *testing.T, key string, value any) (without, with map[string]any) {
	t.Helper()
	var document any
	for _, start := range slices.Sorted(maps.Keys(f.surroundings)) {
		var part any
		if err := yaml.Unmarshal([]byte(f.surroundings[start]), &part); err != nil {
			t.Fatal(err)
		}
		if isAtOrBelow(key, start) {
			document = merged(document, part)
		}
	}
	without, _ = document.(map[string]any)
	with, _ = withKey(document, strings.Split(key, "."), value).(map[string]any)
	return without, with
}

// merged joins mappings key by key, and lists entry by entry. It changes neither.
func merged(below, above any) any {
	switch above := above.(type) {
	case map[string]any:
		all, _ := below.(map[string]any)
		all = maps.Collect(maps.All(all))
		for key, value := range above {
			all[key] = merged(all[key], value)
		}
		return all
	case []any:
		old, _ := below.([]any)
		all := append([]any{}, old...)
		for i, entry := range above {
			if i < len(all) {
				all[i] = merged(all[i], entry)
			} else {
				all = append(all, entry)
			}
		}
		return all
	}
	return above
}

// withKey sets a key in the first entry of each list, and under the name web.
func withKey(document any, steps []string, value any) any {
	if len(steps) == 0 {
		return value
	}
	old, _ := document.(map[string]any)
	changed := maps.Collect(maps.All(old))
	name, isList := strings.CutSuffix(strings.Replace(steps[0], "*", "web", 1), "[]")
	if !isList {
		changed[name] = withKey(old[name], steps[1:], value)
		return changed
	}
	entries, _ := old[name].([]any)
	entries = append(slices.Clone(entries), nil)[:max(1, len(entries))]
	entries[0] = withKey(entries[0], steps[1:], value)
	changed[name] = entries
	return changed
}

// place matches a file's name and line, which differ between files that mean the same.
var place = regexp.MustCompile(`[\w./-]+\.(yaml|json)(:\d+)?`)

// observe reads a file as dev does.
func (f *format) observe(t *testing.T, document map[string]any) outcome {
	t.Helper()
	text, err := json.MarshalIndent(document, "", " ")
	if err == nil {
		err = os.WriteFile(f.file, text, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if seen, isKnown := f.observed[string(text)]; isKnown {
		return seen
	}
	options := Options{File: f.file, Purpose: spec.ToDevelop, KubeContext: func() string { return "current" }}
	project, err := Load(t.Context(), options)
	if err != nil {
		return outcome{err: err}
	}
	seen := outcome{messages: slices.Clone(project.Warnings)}
	if project.Unread != nil {
		seen.messages = append(seen.messages, project.Unread.Error())
	}
	effects := []any{project.Jobs, project.Forwards, project.Destination}
	for _, each := range project.Images {
		seen.messages = slices.Concat(seen.messages, each.Warnings, each.SyncWarnings)
		if refusal, isRefused := each.Builder.(spec.Refusal); isRefused {
			seen.messages = append(seen.messages, refusal.Why.Error())
			continue
		}
		effects = append(effects, f.effectsOf(t, each)...)
		for _, mapping := range each.Mappings {
			effects = append(effects, mapping.Rules)
		}
	}
	printed, err := json.Marshal(effects)
	if err != nil {
		t.Fatal(err)
	}
	seen.effects = place.ReplaceAllString(string(printed), "")
	for i, message := range seen.messages {
		seen.messages[i] = place.ReplaceAllString(strings.ReplaceAll(message, f.folder, ""), "")
	}
	f.observed[string(text)] = seen
	return seen
}

// effectsOf returns what would be built, what is watched, and what the image's commands print.
func (f *format) effectsOf(t *testing.T, image spec.Image) []any {
	t.Helper()
	plain, _ := spec.Unwrap(image.Builder)
	if dockerfile, isDockerfile := plain.(*build.Dockerfile); isDockerfile {
		withoutEnv := *dockerfile
		withoutEnv.Env = nil
		plain = &withoutEnv
	}
	var log strings.Builder
	var hookFailures []error
	if image.Hooks != nil {
		hookFailures = []error{image.Hooks.Before(t.Context(), &log), image.Hooks.After(t.Context(), &log)}
	}
	if _, isWrapper := image.Builder.(spec.Wrapper); isWrapper && plain == nil && image.Key == "" {
		engines := clients.New(clients.Target{})
		defer engines.Close()
		options := build.Options{Clients: engines}
		_, err := image.Builder.Build(t.Context(), build.Request{Name: image.Name, Options: options, Log: &log})
		hookFailures = append(hookFailures, err)
	}
	inputs := image.Inputs(t.Context(), false)
	var watched []string
	for _, name := range slices.Sorted(maps.Keys(projectFiles)) {
		path := filepath.Join(f.folder, name)
		isInATree := slices.ContainsFunc(inputs.Trees, func(tree string) bool { return hostpath.IsWithin(tree, path) })
		isInATree = isInATree && (inputs.Mutes == nil || !inputs.Mutes(path, false))
		if slices.Contains(inputs.Files, path) || isInATree && (inputs.Skips == nil || !inputs.Skips(path, false)) {
			watched = append(watched, name)
		}
	}
	return []any{
		image.Name, plain, image.Platforms, image.OnDemand, image.Sync, image.Needs(t.Context(), build.Options{}),
		watched, log.String(), fmt.Sprint(hookFailures),
	}
}

// warnsOf reports whether a new message names the key, or a key above it.
func (o outcome) warnsOf(key string, before outcome) bool {
	names := strings.Split(strings.ReplaceAll(key, "[]", ""), ".")
	return slices.ContainsFunc(o.messages, func(message string) bool {
		words := regexp.MustCompile(`[\w-]+`).FindAllString(message, -1)
		isNamed := slices.ContainsFunc(names, func(name string) bool { return slices.Contains(words, name) })
		return isNamed && !slices.Contains(before.messages, message)
	})
}

// checkKey fails for a key that is dropped in silence, and for one that is wrongly listed as irrelevant.
func (f *format) checkKey(t *testing.T, key string) {
	t.Helper()
	without, with := f.documents(t, key, f.samples[key])
	before, after := f.observe(t, without), f.observe(t, with)
	endsAWarning := len(after.messages) < len(before.messages)
	counts := after.effects != before.effects || after.warnsOf(key, before) || endsAWarning
	switch {
	case before.err != nil:
		t.Errorf("%s: the file without it is refused: %v", key, before.err)
	case after.err != nil && !f.isIrrelevant(key):
		t.Errorf("%s: the sample %v is refused: %v", key, f.samples[key], after.err)
	case after.err != nil: // Nobody has chosen a sample that suits this key.
	case !counts && !f.isIrrelevant(key):
		t.Errorf("%s is dropped in silence; honour it, warn of it, or list it as irrelevant", key)
	case counts && f.isIrrelevant(key):
		t.Errorf("%s is listed as irrelevant, but makes %+v of %+v", key, after, before)
	}
}

func (f *format) keys() []string { return slices.Sorted(maps.Keys(f.samples)) }

func (f *format) checkListIsCurrent(t *testing.T) {
	t.Helper()
	for _, listed := range f.irrelevant {
		if !slices.ContainsFunc(f.keys(), func(key string) bool { return isAtOrBelow(key, listed) }) {
			t.Errorf("%s is listed as irrelevant, but the schema has no such key", listed)
		}
	}
}

// checkUnknownKeys puts a key that no schema has beside each key that counts, unless it is at or below an exception.
func (f *format) checkUnknownKeys(t *testing.T, exceptions ...string) {
	t.Helper()
	unknown := map[string]bool{}
	for _, key := range f.keys() {
		isExcepted := slices.ContainsFunc(exceptions, func(each string) bool { return isAtOrBelow(key, each) })
		if !f.isIrrelevant(key) && !isExcepted {
			unknown[key[:strings.LastIndexByte(key, '.')+1]+"misspelt"] = true
		}
	}
	for key := range unknown {
		without, with := f.documents(t, key, "other")
		if after := f.observe(t, with); after.err != nil || !after.warnsOf(key, f.observe(t, without)) {
			t.Errorf("%s gets no warning: %v %v", key, after.messages, after.err)
		}
	}
}
