//go:build integration

// Package registry tests registries as a route and as a source.
package registry

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m))
}
