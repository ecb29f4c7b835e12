//go:build integration

// Package engines tests podman and nerdctl in the place of Docker.
package engines

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m))
}
