//go:build integration

// Package wholecluster has the tests that need a cluster to themselves:
// doctor, prune, krustlet and kubelet settings.
package wholecluster

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m,
		TestWithAClusterOfTheirOwn,
	))
}
