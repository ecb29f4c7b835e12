package project

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/testkit/captest"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
)

func inFolder(t *testing.T, name string, files map[string]string) string {
	t.Helper()
	folder := filepath.Join(t.TempDir(), name)
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir(folder)
	for path, content := range files {
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if err := errors.Join(err, os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func mustLoad(t *testing.T, options Options) *Project {
	t.Helper()
	project, err := Load(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return project
}

// plainTargets are the images with the builders that do the work.
func plainTargets(project *Project) (targets []build.Target) {
	for _, each := range project.Images {
		plain, _ := spec.Unwrap(each.Builder)
		targets = append(targets, build.Target{Name: each.Name, Builder: plain})
	}
	return targets
}

func namesOf(images []spec.Image) string {
	return strings.Join((&Project{Project: spec.Project{Images: images}}).Names(), " ")
}

func want[Value any](t *testing.T, what string, got, wanted Value) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Errorf("%s is %+v, want %+v", what, got, wanted)
	}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in %q", part, got)
		}
	}
}

// asPeopleSaveIt gives the forms of a file that must all read alike.
func asPeopleSaveIt(text string) map[string]string {
	return map[string]string{
		"clean":           text,
		"CRLF":            strings.ReplaceAll(text, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + text,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00",
		"no last newline": strings.TrimSuffix(text, "\n"),
	}
}

const clean = "images:\n  - name: api\n    dockerfile:\n      context: api\n      args: {N: 1}\n"

func TestFileAsPeopleSaveIt(t *testing.T) {
	for form, text := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + clean,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"quoted version":  "version: \"1\"\n" + clean,
		"empty documents": "# a comment\n---\n---\nversion: 1\n" + clean + "---\n",
		"anchors": "x-common: &common {args: {N: 1}, context: no}\n" +
			"images: [{name: api, dockerfile: {<<: *common, context: api}}]",
		"JSON": "{\n\t\"images\": [{\"name\": \"api\", " +
			"\"dockerfile\": {\"context\": \"api\", \"args\": {\"N\": 1}}}]\n}",
	} {
		t.Run(form, func(t *testing.T) {
			folder := inFolder(t, "project", map[string]string{FileName: text})
			builder := &build.Dockerfile{Context: filepath.Join(folder, "api"), Args: map[string]string{"N": "1"}}
			want(t, "the project", plainTargets(mustLoad(t, Options{})),
				[]build.Target{{Name: "api:dev", Builder: builder}})
		})
	}
}

func TestMistakesGetTheirLine(t *testing.T) {
	for _, mistake := range []struct{ text, want string }{
		{"imags: []", `devload.yaml:1: unknown key "imags" in the file; did you mean "images"?`},
		{
			clean + "      colour: red",
			`devload.yaml:6: unknown key "colour" in dockerfile; the keys are context, file,`,
		},
		{"images:\n  - name: a\n    dockerfile: ./a", "devload.yaml:3: dockerfile must be keys with values"},
		{"images:\n  - api", "devload.yaml:2: each entry of images must be keys with values"},
		{"images:\n  - dockerfile: {}", "devload.yaml:2: this image has no name"},
		{"images:\n  - name: Api", `devload.yaml:2: "Api:dev" is not an image name`},
		{clean + "  - name: docker.io/library/api", "devload.yaml:6: docker.io/library/api:dev is listed twice"},
		{clean + "      context: again", `devload.yaml:6: mapping key "context" already defined`},
		{clean + "      secrets: [{id: a}]", "devload.yaml:2: each secret needs an id, and either file or env"},
		{clean + "---\n" + clean, "devload.yaml:7: a second document"},
		{"images:\n\t- name: a", "devload.yaml:2: found character"},
		{"future: key\nversion: 2", "devload.yaml:2: this devload reads version 1, not 2; upgrade devload"},
		{"x-a: &a [*a]", "contains itself"},
		{"", "lists no images"},
		{clean + "    go: {}", "devload.yaml:2: api:dev needs exactly one builder: dockerfile, go, ko or wasm"},
		{clean + "    needs: [base]", "devload.yaml:6: \"base\" is not one of this file's images, which are api:dev"},
	} {
		text, want := mistake.text, mistake.want
		inFolder(t, "project", map[string]string{FileName: text})
		_, err := Load(t.Context(), Options{})
		if problem.CodeOf(err) != problem.Config || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestPastALimitComesACheapRefusal(t *testing.T) {
	const artifacts = "apiVersion: skaffold/v4\nbuild:\n  artifacts: ["
	withArgument := func(value string) string {
		return artifacts + "{image: a, docker: {buildArgs: {A: '" + value + "'}}}]"
	}
	for want, text := range map[string]string{
		"larger than 1 MiB":          strings.Repeat("#", yamlfile.MaxProjectSize+1),
		"already defined":            "images: [{name: a, dockerfile: {args: {" + strings.Repeat("a,", 50_000) + "}}}]",
		"lists more than 1000 image": "images: [" + strings.Repeat("{},", spec.MaxImages+1) + "]",
		"has more than 1000 images":  artifacts + strings.Repeat("{image: a},", spec.MaxImages+1) + "]",
		"must be keys with values":   artifacts + strings.Repeat("0,", 100_000) + "]",
		"does not expand range":      withArgument("{{- range 9000000000000}}x{{end}}"),
		"or template":                withArgument(`{{block "a" .}}{{template "a"}}{{template "a"}}{{end}}`),
	} {
		inFolder(t, "project", map[string]string{FileName: text})
		captest.Run(t, 100, func() {
			project, err := Load(t.Context(), Options{})
			if err == nil { // A template is expanded only by its own build.
				_, err = project.Images[0].Builder.Build(t.Context(), build.Request{Name: "a:dev"})
			}
			if problem.CodeOf(err) != problem.Config || !strings.Contains(err.Error(), want) {
				t.Errorf("got %.200v, want %q", err, want)
			}
		})
	}
}

func TestFolderNamesTheImage(t *testing.T) {
	for folder, want := range map[string]string{
		"my_app.v2":     "my_app.v2:dev",
		"My App (copy)": "my-app-copy:dev",
		"日本":            "app:dev",
	} {
		inFolder(t, folder, map[string]string{"Dockerfile": ""})
		if project, err := Load(t.Context(), Options{}); err != nil || project.Images[0].Name != want {
			t.Errorf("%q gives %+v, %v; want %s", folder, project, err, want)
		}
	}
}

// FuzzProject checks that a file either gives valid targets, or an error that names it.
func FuzzProject(f *testing.F) {
	f.Add(clean)
	f.Add("x-a: &a {go: .}\nimages: [{name: a, wasm: *a}, {name: b, go: {env: {A: 1}}}]")
	f.Add("apiVersion: skaffold/v4\nbuild: {artifacts: [{image: a, docker: {buildArgs: {A: b, C: '{{.PATH}}'}}}]}")
	f.Add("apiVersion: skaffold/v4\nbuild: {artifacts: [{image: a}]}\nprofiles: [{name: p, " +
		"activation: [{command: build}], patches: [{op: copy, from: /build/artifacts/0, path: /build/artifacts/-}]}]")
	f.Add("services: {web: {image: a, build: {context: ., args: [A=$B], tags: [b]}, profiles: [p]}}")
	path := filepath.Join(f.TempDir(), FileName)
	f.Fuzz(func(t *testing.T, text string) {
		if regexp.MustCompile("requires|include|extends|target|FROM").MatchString(text) {
			return // It would read any file of this machine.
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		project, err := Load(t.Context(), Options{File: path})
		if err != nil {
			if problem.CodeOf(err) != problem.Config || !strings.Contains(err.Error(), FileName) {
				t.Errorf("an error that names no place: %v", err)
			}
			return
		}
		for _, target := range project.Images {
			_, isRefused := target.Builder.(spec.Refusal)
			if err := target.Check(); err != nil && !isRefused {
				t.Error(err)
			}
		}
	})
}

// hearWarnings returns a context, and the list to which its warnings are added.
func hearWarnings(t *testing.T) (context.Context, *[]string) {
	t.Helper()
	var warnings []string
	return event.Listen(t.Context(), func(e event.Event) {
		if e.Kind == event.Warning {
			warnings = append(warnings, e.Text)
		}
	}), &warnings
}
