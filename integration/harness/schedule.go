//go:build linux

package harness

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/integration/runner"
)

// Slow leaves a test to `make slow`, unless RUN names it. It must be the first statement of a top-level test,
// because the runner finds slow tests in the source.
func Slow(t *testing.T) {
	t.Helper()
	if strings.Contains(t.Name(), "/") {
		t.Fatal("only a top-level test can be slow")
	}
	if testing.Short() {
		t.Skip("`make slow` runs this test")
	}
}

// Parallel replaces t.Parallel. It also waits for a turn, so that the limit on parallel tests holds across suites.
// A test that does not call it runs alone, before any parallel test of any suite.
func Parallel(t *testing.T) {
	t.Helper()
	t.Parallel()
	turn, began := awaitTurn(t), time.Now()
	t.Cleanup(func() {
		t.Logf("ran for %.1fs", time.Since(began).Seconds()) // Go's own figure includes the wait.
		Check(t, turn.Close())
	})
}

// ParallelGroup is [Parallel] for a test whose subtests are parallel. It leaves the turns to them.
func ParallelGroup(t *testing.T) {
	t.Helper()
	t.Parallel()
	Check(t, awaitTurn(t).Close()) // The serial tests of all suites are over once a turn is given.
}

func awaitTurn(t *testing.T) io.Closer {
	t.Helper()
	socket := os.Getenv(runner.SocketVariable)
	if socket == "" { // The suite runs by itself, so Go's own limit is enough.
		return io.NopCloser(nil)
	}
	turn, err := new(net.Dialer).DialContext(t.Context(), "unix", socket)
	Check(t, err)
	_, err = turn.Read(make([]byte, 1))
	Check(t, err)
	return turn
}
