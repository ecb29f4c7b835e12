//go:build integration

// Package ci tests installation, the GitHub action, the Go examples, the tutorial, and the lab itself.
package ci

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m))
}
