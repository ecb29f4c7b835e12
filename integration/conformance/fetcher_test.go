//go:build conformance

package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/devload/devload/integration/harness"

	"github.com/devload/devload/integration/krustlet"
	"github.com/devload/devload/integration/krustlet/contract"
)

func TestKrustletKeepsTheReplicasRules(t *testing.T) { contract.Run(t, startFetcher) }

// fetcher is one run of the Rust program.
type fetcher struct {
	mu       sync.Mutex
	requests *json.Encoder
	answers  *json.Decoder
	output   string
}

func startFetcher(t *testing.T, settings krustlet.Settings) krustlet.Fetcher {
	t.Helper()
	program, output := os.Getenv("KRUSTLET_FETCH"), filepath.Join(t.TempDir(), "module.wasm")
	if program == "" {
		t.Fatal("KRUSTLET_FETCH does not name the Rust program; run make conformance")
	}
	args := append([]string{settings.DataDir, output}, settings.InsecureRegistries...)
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr, cmd.Env = t.Output(), []string{} // With no proxy settings.
	if settings.TrustFile != "" {
		cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+settings.TrustFile)
	}
	stdin, err := cmd.StdinPipe()
	harness.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return &fetcher{requests: json.NewEncoder(stdin), answers: json.NewDecoder(stdout), output: output}
}

// Fetch is cut short only by the end of the test, which kills the program.
func (f *fetcher) Fetch(_ context.Context, request krustlet.Request) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var failure string
	if err := errors.Join(f.requests.Encode(request), f.answers.Decode(&failure)); err != nil {
		return nil, fmt.Errorf("the Rust program has ended: %w", err)
	}
	if failure != "" {
		return nil, errors.New(failure)
	}
	return os.ReadFile(f.output)
}
