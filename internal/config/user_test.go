//go:build linux

package config

import (
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/internal/atomicfile"
)

func TestAllowKeepsTheRestOfTheFile(t *testing.T) {
	for _, before := range []string{"", "# mine\n", "# mine\n\nssh: {user: me} # too\n", "allow:\n# mine\nssh:\n  user: me\n"} {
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
		user, err := LoadUser()
		after, _ := os.ReadFile(path)
		if err != nil || len(user.Allow) != 1 || !user.Allows("b") || strings.Count(string(after), "#") != strings.Count(before, "#") ||
			(user.SSH.User == "me") != strings.Contains(before, "me") {
			t.Errorf("%q became %q: %v", before, after, err)
		}
	}
}
