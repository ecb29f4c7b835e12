//go:build integration

package tools

import (
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestTiltExample(t *testing.T) {
	harness.Parallel(t)
	p, namespace := harness.ExampleProject(t, "tilt").Installed(), harness.NewNamespace(t, "")
	message := p.Greet()
	p.RunTilt(namespace)
	harness.WantLivePodsToPrint(t, harness.Lab.Cluster, namespace, 1, message)
}
