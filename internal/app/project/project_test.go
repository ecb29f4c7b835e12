package project

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/testkit/captest"
	"github.com/devload/devload/pkg/build"
)

func inFolder(t *testing.T, name string, files map[string]string) string {
	t.Helper()
	folder := filepath.Join(t.TempDir(), name)
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir(folder)
	for path, content := range files {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

const clean = "images:\n  - name: api\n    dockerfile:\n      context: api\n      args: {N: 1}\n"

func TestFileAsPeopleSaveIt(t *testing.T) {
	for form, text := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + clean,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"empty documents": "# a comment\n---\n---\nversion: 1\n" + clean + "---\n",
		"anchors": "x-common: &common {args: {N: 1}, context: no}\n" +
			"images: [{name: api, dockerfile: {<<: *common, context: api}}]",
		"JSON": "{\n\t\"images\": [{\"name\": \"api\", " +
			"\"dockerfile\": {\"context\": \"api\", \"args\": {\"N\": 1}}}]\n}",
	} {
		t.Run(form, func(t *testing.T) {
			folder := inFolder(t, "project", map[string]string{FileName: text})
			builder := &build.Dockerfile{Context: filepath.Join(folder, "api"), Args: map[string]string{"N": "1"}}
			want := []build.Target{{Name: "api:dev", Builder: builder}}
			if project, err := Load(""); err != nil || !reflect.DeepEqual(project.Targets, want) {
				t.Errorf("got %+v, %v", project, err)
			}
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
		{clean + "    go: {}", "devload.yaml:2: api:dev needs exactly one builder: dockerfile, go or wasm"},
	} {
		text, want := mistake.text, mistake.want
		inFolder(t, "project", map[string]string{FileName: text})
		if _, err := Load(""); problem.CodeOf(err) != problem.Config || !strings.Contains(err.Error(), want) {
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
		"larger than 1 MiB":          strings.Repeat("#", maxFileSize+1),
		"already defined":            "images: [{name: a, dockerfile: {args: {" + strings.Repeat("a,", 50_000) + "}}}]",
		"lists more than 1000 image": "images: [" + strings.Repeat("{},", maxImages+1) + "]",
		"has more than 1000 images":  artifacts + strings.Repeat("{image: a},", maxImages+1) + "]",
		"cannot unmarshal":           artifacts + strings.Repeat("0,", 100_000) + "]",
		"does not expand range":      withArgument("{{- range 9000000000000}}x{{end}}"),
		"or template":                withArgument(`{{block "a" .}}{{template "a"}}{{template "a"}}{{end}}`),
	} {
		inFolder(t, "project", map[string]string{FileName: text})
		captest.Run(t, 100, func() {
			if _, err := Load(""); problem.CodeOf(err) != problem.Config || !strings.Contains(err.Error(), want) {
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
		if project, err := Load(""); err != nil || project.Targets[0].Name != want {
			t.Errorf("%q gives %+v, %v; want %s", folder, project, err, want)
		}
	}
}

func TestSelect(t *testing.T) {
	project := Project{Targets: []build.Target{{Name: "api:dev"}, {Name: "api:debug"}, {Name: "localhost:5000/web:v1"}}}
	for name, want := range map[string]int{
		"api": 2, "docker.io/library/api:debug": 1, "localhost:5000/web": 1, "web": 0, "api:v1": 0,
	} {
		if got, err := project.Select([]string{name}); len(got) != want || (err != nil) != (want == 0) {
			t.Errorf("%s selects %v, %v", name, got, err)
		}
	}
}

func TestInitWritesWhatItFinds(t *testing.T) {
	inFolder(t, "project", map[string]string{"main.go": "package main\n"})
	for _, folder := range []string{"web", "vendor/lib", "other/web"} {
		err := os.MkdirAll(folder, 0o700)
		if err := errors.Join(err, os.WriteFile(folder+"/Dockerfile", nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	found, err := Init(FileName)
	if err != nil {
		t.Fatal(err)
	}
	read, err := Load("")
	if err != nil || read.names() != "project:dev, web:dev" || !reflect.DeepEqual(read.Targets, found.Targets) {
		t.Errorf("Init found %+v, and its file gives %+v, %v", found, read, err)
	}
}

// FuzzProject holds that a file either gives valid targets, or an error that names it.
func FuzzProject(f *testing.F) {
	f.Add(clean)
	f.Add("x-a: &a {go: .}\nimages: [{name: a, wasm: *a}, {name: b, go: {env: {A: 1}}}]")
	f.Add("apiVersion: skaffold/v4\nbuild: {artifacts: [{image: a, docker: {buildArgs: {A: b, C: '{{.PATH}}'}}}]}")
	path := filepath.Join(f.TempDir(), FileName)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "requires") {
			return // It would read any file of this machine.
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		project, err := Load(path)
		if err != nil {
			if problem.CodeOf(err) != problem.Config || !strings.Contains(err.Error(), FileName) {
				t.Errorf("an error that names no place: %v", err)
			}
			return
		}
		for _, target := range project.Targets {
			if err := target.Check(); err != nil {
				t.Error(err)
			}
		}
	})
}
