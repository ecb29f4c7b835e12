//go:build linux

package userconfig

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/atomicfile"
	"github.com/devload/devload/internal/base/problem"
)

func TestAllowKeepsTheRestOfTheFile(t *testing.T) {
	texts := []string{
		"", "# mine\n", "# mine\n---\n...\n", "~", "# mine\n\nssh: {user: me} # too\n",
		"allow:\n# mine\nssh:\n  user: me\n",
	}
	for _, before := range texts {
		t.Setenv("XDG_CONFIG_HOME", t.TempDir())
		path, _ := userFile()
		if err := atomicfile.Write(path, []byte(before), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, step := range []struct {
			identity string
			allowed  bool
		}{{"a", true}, {"b", true}, {"b", true}, {"a", false}} {
			if _, err := SetAllowed(Allowance{Identity: step.identity}, step.allowed); err != nil {
				t.Fatal(err)
			}
		}
		user, err := Load()
		after, _ := os.ReadFile(path)
		if err != nil || len(user.Allow) != 1 || !user.Allows("b") ||
			strings.Count(string(after), "#") != strings.Count(before, "#") ||
			(user.SSH.User == "me") != strings.Contains(before, "me") {
			t.Errorf("%q became %q: %v", before, after, err)
		}
	}
}

// FuzzUser holds that a file is either refused by name, or still opens after an edit that changed one cluster
// and nothing else.
func FuzzUser(f *testing.F) {
	for _, seed := range []string{
		"", "# mine\n", "~", "---\n...\n", "\xff\xfe",
		"version: 1\nallow: [{identity: a}, {identity: b}]\nssh: {user: me, targets: {n: host}}",
		"x-a: &a [{identity: a}]\nallow: *a", "x-a: &a {allow: [{identity: b}]}\n<<: *a", `{"allow": null}`,
		"x-a: &a\nallow: *a\nssh: *a", "allow: [&a {identity: a}]\nx-a: *a",
		"allow: [{identity: a, context: &me me}]\nssh: {user: *me}",
	} {
		f.Add(seed)
	}
	f.Setenv("XDG_CONFIG_HOME", f.TempDir())
	path, _ := userFile()
	f.Fuzz(func(t *testing.T, text string) {
		if err := atomicfile.Write(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		before, _ := Load()
		for _, allowed := range []bool{true, false} {
			was, _ := os.ReadFile(path)
			if _, err := SetAllowed(Allowance{Identity: "a"}, allowed); err != nil {
				now, _ := os.ReadFile(path)
				namesFile := strings.Contains(err.Error(), path)
				if problem.CodeOf(err) != problem.Config || !namesFile || string(now) != string(was) {
					t.Errorf("%q became %q: %v", was, now, err)
				}
				return
			}
			after, err := Load()
			if err != nil || after.Allows("a") != allowed || after.Allows("b") != before.Allows("b") ||
				fmt.Sprint(after.SSH) != fmt.Sprint(before.SSH) {
				t.Fatalf("%+v became %+v: %v", before, after, err)
			}
		}
	})
}

func TestCacheSizeAsPeopleTypeIt(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	path, _ := userFile()
	const refused = -1
	for typed, want := range map[string]int64{
		"": 10e9, "0": 0, "500MB": 500e6, "2.5 GB": 2.5e9, "2g": 2e9, "1Gi": 1 << 30, "'1GiB'": 1 << 30,
		"20": refused, "1,5GB": refused, "-1GB": refused, "lots": refused, "99EB": refused,
	} {
		if err := atomicfile.Write(path, []byte("cacheSize: "+typed+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		user, err := Load()
		got := user.CacheLimit()
		if strings.Contains(fmt.Sprint(err), "config.yaml:1: cacheSize: it must be a size") {
			got = refused
		}
		if got != want {
			t.Errorf("%q gives %d and %v, want %d", typed, got, err, want)
		}
	}
}
