//go:build integration

// Package load tests `devload load` on the kind cluster: sources, names, deltas and failures.
package load

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m,
		TestBuildAndLoadTheExample,
		TestImagesShareLayers,
		TestDryRunAndNodes,
		TestLatestWarns,
		TestViaKind,
	))
}
