//go:build integration

// Package dev tests `devload dev`, with its port forwarding and sync.
package dev

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m))
}
