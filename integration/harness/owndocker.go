//go:build linux

package harness

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/stock"
)

// ownDocker is the throwaway cluster of `make own-docker`. In the lab it is nil.
var ownDocker = stock.Inherited()

// IsOwnDocker reports whether `make own-docker` runs the tests.
func IsOwnDocker() bool { return ownDocker != nil }

// useOwnDocker describes the throwaway cluster as a lab that has nothing else, and leaves out the other tests.
func useOwnDocker(tests []func(*testing.T)) (*lab.Lab, error) {
	if err := selectOwnDockerTests(tests); err != nil {
		return nil, err
	}
	described := &lab.Lab{
		Cluster: lab.DescribeCluster(ownDocker.Name, 1, ownDocker.Kubeconfig),
		Engine:  lab.Engine{Host: os.Getenv("DOCKER_HOST")}, // Empty means the current Docker context.
		Dir:     ownDocker.Dir,
	}
	ctx := context.Background()
	if err := described.Cluster.RemoveDNS(ctx); err != nil {
		return nil, err
	}
	return described, described.Cluster.WaitReady(ctx)
}

// selectOwnDockerTests narrows -test.run to the listed tests that it matches.
func selectOwnDockerTests(ownDockerTests []func(*testing.T)) error {
	flag.Parse()
	run := flag.Lookup("test.run").Value
	tests, subtests, _ := strings.Cut(run.String(), "/")
	// An alternative after the slash would select tests again, past the list.
	if subtests != "" {
		subtests = "/(" + strings.ReplaceAll(subtests, "/", ")/(") + ")"
	}
	wanted, err := regexp.Compile(tests)
	if err != nil {
		return fmt.Errorf("read RUN: %w", err)
	}
	var names []string
	for _, test := range ownDockerTests {
		if name := nameOfTest(test); wanted.MatchString(name) {
			names = append(names, name)
		}
	}
	return run.Set("^(" + strings.Join(names, "|") + ")$" + subtests)
}

func nameOfTest(test func(*testing.T)) string {
	qualified := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
	return strings.TrimPrefix(path.Ext(qualified), ".")
}

// projectPrefix starts the name of each project, which distinguishes the tests' images from the contributor's.
func projectPrefix() string {
	if ownDocker != nil {
		return ownDocker.Name
	}
	return "app"
}

// noteImages lets `make own-docker` remove a build whose name a later one takes.
func noteImages(t *testing.T) {
	t.Helper()
	if ownDocker != nil {
		Check(t, ownDocker.NoteImages(context.WithoutCancel(t.Context())))
	}
}
