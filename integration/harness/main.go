//go:build linux

// Package harness is what the suites share: projects in which a user runs devload, pods that show what a node has,
// registries, and fakes of the products that the lab cannot run.
//
// A test calls [Parallel] unless it disturbs the shared cluster or engine, and [Slow] if `make test` should skip it.
package harness

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/devload/devload/integration/lab"
)

// Lab is the lab that the tests run in. Under `make own-docker` it has only an engine and a cluster.
var Lab *lab.Lab

// Main runs a suite, and returns its exit status.
//
// ownDockerTests are the tests that `make own-docker` runs. They need only an engine, busybox and a kind cluster with
// one worker. They need no root, suit either image store, and name each image after their project.
// No other test may touch a contributor's Docker.
func Main(m *testing.M, ownDockerTests ...func(*testing.T)) int {
	var err error
	if IsOwnDocker() {
		Lab, err = useOwnDocker(ownDockerTests)
	} else {
		Lab, err = lab.Current()
	}
	if err != nil && os.Getenv(ContextVariable) == "" {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

// InCheckout returns the path from a suite's folder, where its tests run, to a file of the repository.
func InCheckout(name string) string { return filepath.Join("../../..", name) }

// FolderIn makes a temporary folder below a chosen parent.
func FolderIn(t *testing.T, parent string) string {
	t.Helper()
	folder, err := os.MkdirTemp(parent, "test") //nolint:usetesting // The parent matters.
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) }) // What is left goes with the lab.
	return folder
}

// ContextVariable names the context of a real product, on which `make contract` runs outside the lab.
const (
	ContextVariable = "DEVLOAD_TEST_CONTEXT"
	FlagsVariable   = "DEVLOAD_TEST_FLAGS"
)

// EnvNumber returns the number in an environment variable, or a default.
func EnvNumber(t *testing.T, variable string, otherwise int) int {
	t.Helper()
	value, err := strconv.Atoi(cmp.Or(os.Getenv(variable), strconv.Itoa(otherwise)))
	Check(t, err)
	return value
}
