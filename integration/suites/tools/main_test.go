//go:build integration

// Package tools tests devload with the files and programs of skaffold, Tilt, Compose, bake and ko.
package tools

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m))
}
