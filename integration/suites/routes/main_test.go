//go:build integration

// Package routes tests each route to a node, on replicas of other products than kind.
package routes

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m,
		TestContractOnContext,
		TestContractViaKind,
	))
}
