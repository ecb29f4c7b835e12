package skaffoldfile

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	sprig "github.com/go-task/slim-sprig/v3"
	"github.com/joho/godotenv"
	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/gotemplate"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/project/spec"
)

// environment is the process's variables, and then the variables of skaffold.env where the process lacks them.
type environment struct {
	file     string
	fromFile map[string]string
}

func readEnvironment(folder string) (environment, error) {
	env := environment{file: filepath.Join(folder, "skaffold.env")}
	text, err := yamlfile.ReadProjectText(env.file)
	if errors.Is(err, fs.ErrNotExist) {
		return env, nil
	}
	if err != nil {
		return env, err
	}
	env.fromFile, err = godotenv.UnmarshalBytes(text)
	if err != nil {
		// The library's error quotes the rest of the file, which may hold secrets.
		return env, problem.Config.Errorf("%s:%d: this is not KEY=VALUE; check the name and the quotes",
			env.file, firstBadLine(text))
	}
	return env, nil
}

// firstBadLine returns the line after the longest start of the text that can be parsed. A value may span lines.
func firstBadLine(text []byte) int {
	bad, pending := 1, ""
	for i, line := range slices.Collect(strings.Lines(string(text))) {
		pending += line
		if _, err := godotenv.Unmarshal(pending); err == nil {
			bad, pending = i+2, ""
		}
		if i+1-bad > maxValueLines {
			break
		}
	}
	return bad
}

// maxValueLines keeps the search for a bad line from taking quadratic time.
const maxValueLines = 200

func (e environment) lookup(name string) (value string, isSet bool) {
	value, isSet = os.LookupEnv(name)
	if !isSet {
		value, isSet = e.fromFile[name]
	}
	return value, isSet
}

func (e environment) get(name string) string {
	value, _ := e.lookup(name)
	return value
}

// with returns all variables, and some more that win over them.
func (e environment) with(more map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, e.fromFile)
	for _, entry := range os.Environ() {
		key, value, _ := strings.Cut(entry, "=")
		all[key] = value
	}
	maps.Copy(all, more)
	return all
}

// forCommand returns the same variables as the method with, in the form that a command takes.
func (e environment) forCommand(more map[string]string) []string {
	entries := []string{nestedVariable + "=true"}
	for key, value := range e.with(more) {
		entries = append(entries, key+"="+value)
	}
	return entries
}

// imageVariables split a name as skaffold does. Its IMAGE_NAME is empty for a name without a slash.
func imageVariables(name string) map[string]string {
	repository := spec.Repository(name)
	variables := map[string]string{"IMAGE_REPO": "", "IMAGE_NAME": ""}
	variables["IMAGE_TAG"] = strings.TrimPrefix(name[len(repository):], ":")
	slash := strings.LastIndexByte(repository, '/')
	if slash >= 0 {
		variables["IMAGE_REPO"] = repository[:slash]
		variables["IMAGE_NAME"] = repository[slash+1:]
	}
	return variables
}

// templates expands the settings of one artifact. It keeps the first error, so that callers need not check each.
type templates struct {
	entry     yamlfile.Document // The artifact as it is written.
	env       environment
	variables map[string]string // These add to the environment.
	// run implements the template function cmd. If it is nil, cmd returns an empty text.
	run func(program string, args ...string) (string, error)

	used    bool     // Some setting was a template.
	missing []string // The settings that named a variable which is not set.
	err     error
}

// commandRunner returns the template function cmd for a build.
func commandRunner(ctx context.Context, folder string, env environment) func(string, ...string) (string, error) {
	return func(program string, args ...string) (string, error) {
		var output strings.Builder
		cmd := buildtool.Command(ctx, program, args...)
		cmd.Dir = folder
		cmd.Env = env.forCommand(nil)
		cmd.Stdout = &output
		err := buildtool.Run(cmd, io.Discard)
		return strings.TrimSpace(output.String()), err
	}
}

// expand fills in one value. what names the setting in a message.
func (t *templates) expand(what, text string) string {
	if !strings.Contains(text, "{{") {
		return text
	}
	t.used = true
	what = t.entry.Place(cmp.Or(valueIn(t.entry.Root, text), t.entry.Root)) + ": " + what
	functions := sprig.TxtFuncMap()
	functions["env"] = t.env.get
	functions["cmd"] = t.run
	if t.run == nil {
		functions["cmd"] = func(string, ...string) string { return "" }
	}
	expanded, err := gotemplate.Expand(text, t.env.with(t.variables), gotemplate.Options{Functions: functions})
	if err != nil && t.err == nil {
		t.err = problem.Config.Errorf("%s: %w", what, err)
	}
	if strings.Contains(expanded, gotemplate.Missing) {
		t.missing = append(t.missing, what)
	}
	return expanded
}

// valueIn finds the first node that has the text, or returns nil.
func valueIn(node *yaml.Node, text string) *yaml.Node {
	if node.Value == text {
		return node
	}
	for _, child := range node.Content {
		if found := valueIn(child, text); found != nil {
			return found
		}
	}
	return nil
}

func (t *templates) expandAll(what string, texts []string) []string {
	var expanded []string
	for _, text := range texts {
		expanded = append(expanded, t.expand(what, text))
	}
	return expanded
}

// expandMap expands each value. A key with no value takes it from the environment, and is left out if it is not set.
func (t *templates) expandMap(what string, written map[string]*string) map[string]string {
	expanded := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(written)) {
		value, isSet := t.env.lookup(key)
		if written[key] != nil {
			expanded[key] = t.expand(what+" "+key, *written[key])
		} else if isSet {
			expanded[key] = value
		}
	}
	return expanded
}
