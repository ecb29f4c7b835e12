package image

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"pgregory.net/rapid"
)

func TestParseName(t *testing.T) {
	pin := "@" + digest.FromString("").String()
	for typed, want := range map[string]Name{
		"app":                      "docker.io/library/app:latest",
		"team/app:dev":             "docker.io/team/app:dev",
		"index.docker.io/app:Dev":  "docker.io/library/app:Dev",
		"localhost:5000/app":       "localhost:5000/app:latest",
		"[::1]:5000/app:v1":        "[::1]:5000/app:v1",
		"app:ignored" + pin:        Name("docker.io/library/app" + pin),
		"localhost:5000/app" + pin: Name("localhost:5000/app" + pin),
	} {
		if got, err := ParseName(typed); got != want || err != nil {
			t.Errorf("ParseName(%q) = %q, %v; want %q", typed, got, err, want)
		}
	}
	for _, typed := range []string{"", "App:dev", "a b", "app:$(id)", "app:a\nb", "-app", "../app", "app@sha256:12"} {
		if got, err := ParseName(typed); err == nil {
			t.Errorf("ParseName(%q) = %q, want an error", typed, got)
		}
	}
}

func TestNameProperties(t *testing.T) {
	names := rapid.StringMatching(`(localhost(:5000)?/|r\.example/|docker\.io/)?([a-z0-9]{1,4}[-_./]){0,2}[a-z]{1,4}(:[A-Za-z0-9_][\w.-]{0,8})?`)
	rapid.Check(t, func(t *rapid.T) {
		name, err := ParseName(names.Draw(t, "typed"))
		if err != nil {
			t.Fatal(err)
		}
		for _, spelling := range []string{string(name), name.Short(), name.Repository() + ":" + name.Tag()} {
			if again, err := ParseName(spelling); again != name {
				t.Fatalf("%q became %q, %v", name, again, err)
			}
		}
		ref := name.contentReference(digest.FromString(string(name)))
		if again, _ := ParseName(string(ref)); again != ref || ref.Repository() != name.Repository() || !strings.HasPrefix(ref.Tag(), "devload-") {
			t.Fatalf("%q has the reference %q", name, ref)
		}
	})
}
