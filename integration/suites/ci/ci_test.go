//go:build integration

package ci

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
)

func TestWaitForACluster(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t)
	p = p.With("DEVLOAD_KUBECONFIG=" + p.Kubeconfig())
	harness.WantText(t, p.Try("detect", "--wait", "1ms").Stderr, "after waiting 1ms")

	// Writing to the pipe blocks until devload reads it, so the real file comes only after a first look has failed.
	p.Shell("mkfifo " + p.Kubeconfig()).WantStatus(0)
	wait := p.Start(p.With("DEVLOAD_WAIT=90s").Command("detect"))
	p.Shell("exec 3>../kubeconfig; cp " + harness.Lab.Cluster.Kubeconfig + " ../next; mv ../next ../kubeconfig").
		WantStatus(0)
	harness.WantText(t, wait().WantStatus(0).Stdout, harness.Worker())
}

// TestCompletion is not parallel, since an engine that other tests keep busy can be too slow for a minute on end.
func TestCompletion(t *testing.T) {
	p := harness.ExampleProject(t, "ci")
	for want, words := range map[string][]string{
		harness.Lab.Cluster.Context: {"load", "--context", ""},
		"a," + harness.Worker():     {"load", "--nodes", "a,"},
		"busybox:1.37":              {"load", "busy"},
		"ci-hello:dev":              {"build", ""},
	} {
		// On a busy machine completion gives up rather than hold the shell.
		harness.Eventually(t, func() error {
			offered := p.Run(append([]string{"__complete"}, words...)...).Stdout
			return p.Reading(strings.NewReader(offered)).Program("grep", "-xF", want).Run()
		})
	}
}

// The example becomes a program outside the module's folders, so that it can use only the public packages.
func TestLibraryExample(t *testing.T) {
	harness.Parallel(t)
	p, folder := harness.EmptyProject(t), harness.InCheckout("pkg/loaders")
	source := harness.ReadFile(t, filepath.Join(folder, "example_test.go"))
	asMain := strings.Replace(source, "package loaders_test", "package main", 1)
	p.Write("main.go", asMain+"\nfunc main() { Example_testMain() }\n")
	run := p.With("CGO_ENABLED=0").Program("go", "run", p.Path("main.go"))
	run.Dir = folder
	name := strings.TrimPrefix(harness.Output(t, run), "pods can name ")
	harness.WantPodsToPrint(t, harness.Lab.Cluster, name, "Hello from devload!", harness.Worker())
}

// The root package's example builds a project of the test's own, with the path to that project as its only change.
func TestLibraryBuildsAndLoadsAProject(t *testing.T) {
	harness.Parallel(t)
	p := harness.NewProject(t, "Hello from the library")
	p.Write("devload.yaml", "images: [{name: "+p.Name+"}]")
	source := strings.NewReplacer("package devload_test", "package main",
		"examples/ci/devload.yaml", p.Path("devload.yaml")).
		Replace(harness.ReadFile(t, harness.InCheckout("example_test.go")))
	p.Write("../main.go", source+"\nfunc main() { Example() }\n")
	compile := p.With("CGO_ENABLED=0").Program("go", "build", "-o", p.Path("../example"), p.Path("../main.go"))
	compile.Dir = harness.InCheckout(".")
	harness.Output(t, compile)

	printed := p.Shell("../example").WantStatus(0).Stdout
	name := strings.TrimSpace(strings.TrimPrefix(printed, "pods can name "))
	harness.WantPodsToPrint(t, harness.Lab.Cluster, name, "Hello from the library", harness.Worker())
	// The command finds the library's build in the record, and has nothing to send.
	p.Load("load").Want(t, "present", 0)
}
