//go:build integration

// Package link tests devload under the names of kind and minikube.
package link

import (
	"os"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestMain(m *testing.M) {
	os.Exit(harness.Main(m))
}
