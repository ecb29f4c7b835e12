//go:build integration

// Package copies tests loads that copy layers from the engine, or from another node.
package copies

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m))
}
