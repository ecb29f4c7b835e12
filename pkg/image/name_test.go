package image

import (
	"regexp"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"pgregory.net/rapid"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/testkit/imagetest"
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

func TestShortNameMeansTheSameImage(t *testing.T) {
	for name, want := range map[Name]string{
		"docker.io/library/app:dev": "app:dev",
		"docker.io/my.team/app:dev": "docker.io/my.team/app:dev",
	} {
		if got := name.Short(); got != want {
			t.Errorf("%s is shortened to %s", name, got)
		}
	}
}

func TestNameProperties(t *testing.T) {
	names := rapid.StringMatching(`(localhost(:5000)?/|r\.example/|docker\.io/)?` +
		`([a-z0-9]{1,4}[-_./]){0,2}[a-z]{1,4}(:[A-Za-z0-9_][\w.-]{0,8})?`)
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
		again, _ := ParseName(string(ref))
		if again != ref || ref.Repository() != name.Repository() || !ref.IsRef() || ref.Tag() <= name.Tag() {
			t.Fatalf("%q has the reference %q", name, ref)
		}
	})
}

// FuzzName checks that a name is in its final form, and has nothing that a shell, a path or a terminal acts on.
func FuzzName(f *testing.F) {
	for _, seed := range []string{
		"app", "[::1]:5000/a/b:V1", "a:b@" + digest.FromString("").String(),
		"app:$(id)", "-a", "a/../b", "a:\x1b[2J", "My App", "u:p@host/a",
		strings.Repeat("a", 250), strings.Repeat("a", 2000), "a/b", "İ",
	} {
		f.Add(seed)
	}
	harmless := regexp.MustCompile(`^(\[[0-9A-Fa-f:]+\]|[A-Za-z0-9][\w.-]*)(:\d+)?` +
		`(/[a-z0-9][\w.-]*)+(:\w[\w.-]*|@\w+:[0-9a-f]+)$`)
	f.Fuzz(func(t *testing.T, text string) {
		isFolderName := len(text) <= 255 && !strings.Contains(text, "/")
		if isFolderName {
			if _, err := ParseName(DefaultName(text)); err != nil {
				t.Errorf("the default name is no name: %v", err)
			}
		}
		name, err := ParseName(text)
		if err != nil {
			if problem.CodeOf(err) != problem.Usage {
				t.Errorf("not a usage error: %v", err)
			}
			return
		}
		for _, each := range []Name{name, name.contentReference(digest.FromString(text))} {
			if again, err := ParseName(string(each)); again != each || !harmless.MatchString(string(each)) {
				t.Errorf("%q became %q, %v", each, again, err)
			}
		}
	})
}

func TestContentReferenceIsGivenToNoOtherImage(t *testing.T) {
	archive := imagetest.Archive("app:dev", "one").Tar()
	own, other := mustOpen(t, archive)[0].Ref(), mustOpen(t, imagetest.Archive("app:dev", "two").Tar())[0].Ref()
	path := imagetest.Save(t, archive)
	_, err := Open(t.Context(), Options{}, Source{From: path, As: string(other)})
	if !isProblem(err, problem.Usage, own.Short()) {
		t.Errorf("under another's reference: %v", err)
	}
	set, err := Open(t.Context(), Options{}, Source{From: path, As: string(own)})
	if err != nil {
		t.Fatalf("under its own reference: %v", err)
	}
	set.Close()
}
