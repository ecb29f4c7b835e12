//go:build integration

// Package patchbuild tests patch builds, and what builds leave in the engine.
package patchbuild

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m))
}
