package manifests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
)

const clean = `kind: List
items:
  - kind: CronJob
    metadata: {annotations: {image: data}}
    spec:
      initContainers: [{image: init:v1}]
      containers: [{image: app:dev}, {image: app:dev}]
      volumes: [{image: {reference: model:v2}}]
  - {kind: ConfigMap, data: {image: data}}
  - {kind: Database, spec: {image: "db:16", logo: {image: Not A Name}}, status: {image: old}}
`

func names(t *testing.T, text string) (string, error) {
	t.Helper()
	uses, err := Images([]string{"-"}, strings.NewReader(text))
	var typed []string
	for _, use := range uses {
		typed = append(typed, use.Typed)
	}
	return strings.Join(typed, " "), err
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
	uses, _ := Images([]string{"-"}, strings.NewReader("spec:\n  containers:\n    - image: My App\n"))
	if len(uses) != 1 || uses[0] != (Use{Typed: "My App", Place: "standard input:3"}) {
		t.Errorf("a container's bad name gives %+v", uses)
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
