// Package contract holds the rules by which krustlet fetches a module, as tests.
//
// They run on the replica in make test, and on krustlet's own code in make
// conformance. Passing on both shows that the replica is faithful.
package contract

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/integration/krustlet"
)

// Start begins one run of a krustlet, which lasts as long as the test.
type Start func(t *testing.T, settings krustlet.Settings) krustlet.Fetcher

// Run tests every rule. All traffic stays on loopback.
func Run(t *testing.T, start Start) {
	t.Helper()
	t.Run("Names", start.names)
	t.Run("Manifests", start.manifests)
	t.Run("Responses", start.responses)
	t.Run("Policies", start.policies)
	t.Run("Protocols", start.protocols)
	t.Run("Logins", start.logins)
	t.Run("OneTokenPerRegistry", start.oneTokenPerRegistry)
}

// outcome is a module, or a part of an error's text in lower case.
type outcome struct{ module, refusal string }

func gets(module string) outcome     { return outcome{module: module} }
func refused(refusal string) outcome { return outcome{refusal: refusal} }

func (want outcome) check(t *testing.T, fetcher krustlet.Fetcher, request krustlet.Request) {
	t.Helper()
	module, err := fetcher.Fetch(t.Context(), request)
	switch {
	case want.refusal == "" && (err != nil || string(module) != want.module):
		t.Errorf("%s gave %q, %v; want %q", request.Image, module, err, want.module)
	case want.refusal != "" && (err == nil || !strings.Contains(strings.ToLower(err.Error()), want.refusal)):
		t.Errorf("%s gave %q, %v; want an error with %q", request.Image, module, err, want.refusal)
	}
}

// plant writes a file of the module store.
func plant(t *testing.T, dataDir, file, content string) {
	t.Helper()
	path := filepath.Join(dataDir, ".oci/modules", file)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func (start Start) trusting(t *testing.T, r *registry) krustlet.Fetcher {
	t.Helper()
	return start(t, krustlet.Settings{DataDir: t.TempDir(), InsecureRegistries: []string{r.host}})
}
