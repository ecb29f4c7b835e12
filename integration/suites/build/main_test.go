//go:build integration

// Package build tests whole builds with each builder, and images that need each other.
package build

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m,
		TestBuildNeedsNoCluster,
		TestLoadTakesTheLastBuildEvenIfItsTagMoved,
	))
}
