package build

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/internal/driver/engine"
)

func TestAContextKeyWithoutALinkKeepsTheUsersBuilders(t *testing.T) {
	state := t.TempDir()
	t.Setenv("BUILDX_CONFIG", state)
	for _, name := range []string{"instances/mine", "refs/mine/past", ".buildNodeID"} {
		path := filepath.Join(state, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte("own"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// No link can stand for a URL, though the build's named contexts may be folders.
	build := engine.Build{Context: "https://example.test/app.git", ContextKey: "key"}
	variables, err := prepareBuildx(t.Context(), t.TempDir(), &build)
	if err != nil || len(variables) != 1 {
		t.Fatalf("got %q and %v", variables, err)
	}
	copied := strings.TrimPrefix(variables[0], "BUILDX_CONFIG=")
	for path, want := range map[string]string{
		copied + "/.buildNodeID": "key", copied + "/instances/mine": "own", copied + "/refs/mine/past": "",
		state + "/.buildNodeID": "own",
	} {
		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("%s holds %q, want %q", path, got, want)
		}
	}
}
