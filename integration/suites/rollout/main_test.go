//go:build integration

// Package rollout tests rollouts on real kubelets, also beside Helm, Kustomize and Flux.
package rollout

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m,
		TestRollout,
		TestRolloutLeavesAnotherProgramOfTheRepository,
	))
}
