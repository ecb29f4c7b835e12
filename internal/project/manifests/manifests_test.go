package manifests

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
)

const clean = `kind: List
items:
  - kind: CronJob
    metadata: {annotations: {image: data}}
    spec:
      initContainers: [{image: init:v1}]
      containers: [{image: app:dev}, {image: app:dev}]
      volumes: [{image: {reference: model:v2}}]
  - {kind: ConfigMap, data: {image: Some data}}
  - {kind: Database, spec: {image: "db:16", logo: {image: Not A Name}}, status: {image: old}}
`

func names(t *testing.T, text string) (string, error) {
	t.Helper()
	found, err := Read(t.Context(), []string{"-"}, strings.NewReader(text))
	return spell(found), err
}

// spell puts a question mark after a guess.
func spell(found Found) string {
	var typed []string
	for _, use := range found.Uses {
		typed = append(typed, use.Typed+map[bool]string{true: "?"}[use.IsGuess])
	}
	return strings.Join(typed, " ")
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	for form, text := range map[string]string{
		"clean":                         clean,
		"CRLF":                          strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order marks, when joined": "\ufeff# first\n---\n\ufeff" + clean,
		"empty documents":               "---\n# Source: empty.yaml\n---\n" + clean + "---\n...\n",

		"anchors": "x: &pod {containers: [{image: &i init:v1}]}\nspec: {<<: *pod, a: {image: *i}}\n" +
			"---\n" + clean,
		"JSON": "{\n\t\"items\": [{\"image\": \"init:v1\"}, {\"image\": \"app:dev\"}, " +
			"{\"image\": \"model:v2\"}, {\"image\": \"db:16\"}]\n}",
		"JSON objects in a row": `{"image": "init:v1"}` + "\n" +
			`{"a": "\/", "image": "app:dev"}{"image": "model:v2"} {"image": "db:16"}`,
	} {
		if got, err := names(t, text); got != "init:v1 app:dev model:v2 db:16" {
			t.Errorf("%s gives %q, %v", form, got, err)
		}
	}
}

func TestMistakesGetTheirLine(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x, x, x, x, x, x, x, x, x]\n")
	for i := 1; i < 12; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for text, want := range map[string]string{
		"a: 1\nb: c: d\n":             "standard input:2: mapping values",
		"```yaml\na: 1\n":             "standard input:1: found character that cannot start any token; check",
		"---\nchart not found\n":      "standard input:2: this is text",
		bomb.String():                 "standard input:1: with its aliases expanded",
		strings.Repeat("#", 32<<20+1): "larger than 32 MiB",
	} {
		if _, err := names(t, text); problem.CodeOf(err) != problem.Config || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	found, _ := Read(t.Context(), []string{"-"}, strings.NewReader("spec:\n  containers:\n    - image: My App\n"))
	uses := found.Uses
	if len(uses) != 1 || uses[0] != (Use{Typed: "My App", Place: "standard input:3"}) {
		t.Errorf("a container's bad name gives %+v", uses)
	}
}

func TestNamesOutsideAContainersImage(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for text, want := range map[string]string{
		"image: {repository: acme/api, tag: v1, pullPolicy: Never}":        "acme/api:v1",
		"image: {registry: ghcr.io, repository: acme/api, tag: 1.10}":      "ghcr.io/acme/api:1.10",
		"workerImage: {name: worker, tag: dev}":                            "worker:dev",
		"image: {repository: api, tag: v1, digest: '" + digest + "'}":      "api:v1@" + digest,
		"image: {repository: api, tag: ''}":                                "api?",
		"spec: {image: api, tag: v2}":                                      "api:v2",
		"spec: {image: api:v1, tag: v2}":                                   "api:v1",
		"spec: {repository: nvcr.io/nvidia, image: driver, version: v5}":   "driver nvcr.io/nvidia/driver:v5?",
		"source: {repository: acme/charts, tag: v1}":                       "acme/charts:v1?",
		"spec: {sidecarImage: 'proxy:dev', imagePullPolicy: IfNotPresent}": "proxy:dev?",
		"{kind: ConfigMap, data: {RUNNER: 'runner:dev', colour: red}}":     "runner:dev?",
		"{kind: Secret, stringData: {image: 'user:password'}}":             "",

		"env: [{name: RELATED_IMAGE_DB, value: db}, {name: A, value: 'a:1'}, {name: MODE, value: debug}]": "db? a:1?",

		"args: [--worker-image=w, --pause, 'pause:3', --level=debug, run]": "w? pause:3?",
		"{args: ['api:dev'], containers: [{image: 'api:dev'}]}":            "api:dev",
	} {
		if got, err := names(t, text); got != want || err != nil {
			t.Errorf("%s gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestFolderOfKustomizeWithNoProgramForIt(t *testing.T) {
	t.Setenv("PATH", "")
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"kustomization.yaml": "resources: [pod.yaml]", "pod.yaml": "containers: [{image: site}]",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var warning string
	found, err := Read(event.Listen(t.Context(), func(e event.Event) { warning += e.Text }), []string{"."}, nil)
	if err != nil || spell(found) != "site" || !strings.Contains(warning, "neither kubectl nor") {
		t.Errorf("got %+v, %v", found, err)
	}
	if !slices.Equal(found.WithoutImages, []string{"kustomization.yaml"}) {
		t.Errorf("the files without images are %q", found.WithoutImages)
	}
}

func TestAnInterruptIsNoFaultOfAKustomization(t *testing.T) {
	t.Setenv("PATH", "")
	t.Chdir(t.TempDir())
	if err := os.WriteFile("kustomization.yaml", []byte("resources: []"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(event.Listen(t.Context(), func(e event.Event) { t.Errorf("got %q", e.Text) }))
	cancel()
	if _, err := Read(ctx, []string{"."}, nil); err == nil {
		t.Error("the search went on")
	}
}

func FuzzImages(f *testing.F) {
	f.Add(clean)
	f.Add("a: &a {<<: *a, image: x}")
	f.Add(`{"image": "a"}{"image": "b"}`)
	f.Fuzz(func(t *testing.T, text string) {
		_, err := names(t, text)
		if err != nil && (problem.CodeOf(err) != problem.Config || !strings.Contains(err.Error(), "standard input")) {
			t.Errorf("an error that names no place: %v", err)
		}
	})
}
