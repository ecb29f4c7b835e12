package yamlfile

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/devload/devload/internal/base/problem"
)

type sample struct {
	Name  string            `yaml:"name"`
	Args  map[string]string `yaml:"args"`
	Parts []*sample         `yaml:"parts"`
}

func countNodes(node *yaml.Node) int {
	count := 1
	for _, child := range node.Content {
		count += countNodes(child)
	}
	return count
}

// FuzzRead checks that every refusal names the file, and that the count of entries bounds what the parser builds.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"name: a\nargs: {A: b}\nparts:\n  - name: b\n",
		"x-a: &a {name: a}\nparts: [*a, {<<: [*a]}]", "a: &a {<<: *a}",
		"\ufeff# a\n---\n\ufeffname: |\n  a\n...\n", `{"name": "\/"} {"parts": [null]}`,
		"\xff\xfe-\x00 \x00a\x00", "[a: b, ? c, {d, e}]", "? - a\n: - -\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		wantPlace := func(err error) {
			if err != nil && (problem.CodeOf(err) != problem.Config || !strings.HasPrefix(err.Error(), "f.yaml")) {
				t.Errorf("an error that names no place: %v", err)
			}
		}
		documents, err := Read("f.yaml", strings.NewReader(text), MaxSize)
		wantPlace(err)
		nodes := 0
		for _, document := range documents {
			nodes += countNodes(document.Root)
			_, err := DecodeStrict[sample](document)
			wantPlace(err)
		}
		if entries := countEntries([]byte(text)); nodes > 3*(entries+1) {
			t.Errorf("%d entries made %d nodes", entries, nodes)
		}
	})
}

func TestJSONKeepsItsLinesHoweverItIsSaved(t *testing.T) {
	const text = `{"a": null} null
{
	"args": {"N": 1.50, "B": true, "S": "null", "E": null},

	"name":
		"a\/\ud83d\ude80"
}`
	for form, saved := range map[string]string{
		"LF":              text,
		"CRLF":            strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(text, "\n", "\r"),
		"byte-order mark": "\ufeff" + text,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00",
	} {
		documents, err := Read("f.json", strings.NewReader(saved), MaxSize)
		if len(documents) != 2 {
			t.Errorf("%s gives %d documents, %v", form, len(documents), err)
			continue
		}
		got, err := DecodeStrict[sample](documents[1])
		want := sample{Name: "a/🚀", Args: map[string]string{"N": "1.50", "B": "true", "S": "null", "E": ""}}
		line := Child(documents[1].Root, "name").Line
		if err != nil || !reflect.DeepEqual(got, want) || line != 6 {
			t.Errorf("%s gives %+v with the name on line %d, %v", form, got, line, err)
		}
	}
}

// FuzzJSON checks that a JSON string means the same here as to a JSON parser.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		`"a"`, `"a\/b\\/c"`, `"\u00e9\n"`, `"\ud83d\ude80"`, `"\ud83d"`,
		"\"\x7f\u0085 \u2028 \uffff\"", "\n\"# a: b\"\t",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, literal string) {
		var want string
		if json.Unmarshal([]byte(literal), &want) != nil || strings.TrimSpace(literal) == "null" {
			return
		}
		documents, err := Read("f.json", strings.NewReader(strings.Repeat(`{"name":`+literal+`}`, 2)), MaxSize)
		if len(documents) != 2 {
			t.Fatalf("got %d documents, %v", len(documents), err)
		}
		if got := Child(documents[1].Root, "name").Value; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
