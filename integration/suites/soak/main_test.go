//go:build integration

// Package soak tests loads that meet a fault.
package soak

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m))
}
