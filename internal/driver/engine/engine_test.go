package engine

import (
	"io"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
)

func TestPasswordInTheAddressIsNeverShown(t *testing.T) {
	for _, host := range []string{
		"ssh://me:secret@127.0.0.1:1",
		"tcp://me:secret@127.0.0.1:1",
		"ssh://me:secret/2@127.0.0.1:1",
	} {
		_, err := ConnectTo(t.Context(), host)
		if problem.CodeOf(err) != problem.Config || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %v", host, err)
		}
	}
}

// FuzzBuildMessages checks that a build succeeds only with a valid ID, whatever the engine says.
func FuzzBuildMessages(f *testing.F) {
	result := `{"aux": {"ID": "sha256:` + strings.Repeat("0", 64) + `"}}`
	for _, seed := range []string{
		result, result[:40], result + `{"errorDetail": {"message": "no"}}`, `{"aux": {"ID": "a"}}`, `{"stream": "a"}`,
		// This trace has one step that starts, prints and ends.
		`{"id": "moby.buildkit.trace", "aux": "CgoKAWEaAWIqADIAGgYKAWEiAWM="}` + result,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		id, err := followBuild(t.Context(), strings.NewReader(stream), io.Discard)
		if err == nil && id.Validate() != nil {
			t.Errorf("the build gave the ID %q", id)
		}
	})
}

func TestEngineIsReplacedWhenTheUserSwitches(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	opened := &Engine{host: "unix:///run/first.sock"}
	for host, want := range map[string]bool{"unix:///run/first.sock": false, "unix:///run/second.sock": true} {
		t.Setenv("DOCKER_HOST", host)
		if opened.IsReplaced() != want {
			t.Errorf("with DOCKER_HOST=%s, replaced is %t", host, !want)
		}
	}
}
