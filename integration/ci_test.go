//go:build integration

package integration

import (
	"path/filepath"
	"strings"
	"testing"
)

// inNamespace gives the user a kubeconfig of their own, whose context has that namespace.
func (p *project) inNamespace(namespace string) *project {
	p.t.Helper()
	writeFile(p.t, p.kubeconfig(), readFile(p.t, theLab.Cluster.Kubeconfig))
	p = p.with("KUBECONFIG=" + p.kubeconfig())
	p.shell("kubectl config set-context --current --namespace " + namespace).wantStatus(0)
	return p
}

func (p *project) kubeconfig() string { return p.path("../kubeconfig") }

func TestWaitForACluster(t *testing.T) {
	t.Parallel()
	p := emptyProject(t)
	p = p.with("DEVLOAD_KUBECONFIG=" + p.kubeconfig())
	wantText(t, p.try("detect", "--wait", "1ms").stderr, "after waiting 1ms")

	// A pipe tells when devload has looked once, and found no cluster.
	p.shell("mkfifo " + p.kubeconfig()).wantStatus(0)
	wait := p.start(p.with("DEVLOAD_WAIT=90s").command("detect"))
	p.shell("exec 3>../kubeconfig; cp " + theLab.Cluster.Kubeconfig + " ../next; mv ../next ../kubeconfig").
		wantStatus(0)
	wantText(t, wait().wantStatus(0).stdout, worker())
}

// TestCompletion is not parallel, since an engine that other tests keep busy can be too slow for a minute on end.
func TestCompletion(t *testing.T) {
	p := exampleProject(t, "ci")
	for want, words := range map[string][]string{
		theLab.Cluster.Context: {"load", "--context", ""},
		"a," + worker():        {"load", "--nodes", "a,"},
		"busybox:1.37":         {"load", "busy"},
		"ci-hello:dev":         {"build", ""},
	} {
		// On a busy machine completion gives up rather than hold the shell.
		eventually(t, func() error {
			offered := p.run(append([]string{"__complete"}, words...)...).stdout
			return p.reading(strings.NewReader(offered)).program("grep", "-xF", want).Run()
		})
	}
}

// The example becomes a program outside the module's folders, so that it can use only the public packages.
func TestLibraryExample(t *testing.T) {
	t.Parallel()
	p, folder := emptyProject(t), filepath.Join("..", "pkg", "loaders")
	source := readFile(t, filepath.Join(folder, "example_test.go"))
	asMain := strings.Replace(source, "package loaders_test", "package main", 1)
	p.write("main.go", asMain+"\nfunc main() { Example_testMain() }\n")
	run := p.with("CGO_ENABLED=0").program("go", "run", p.path("main.go"))
	run.Dir = folder
	name := strings.TrimPrefix(output(t, run), "pods can name ")
	wantPodsToPrint(t, theLab.Cluster, name, "Hello from devload!", worker())
}

// The root package's example builds a project of the test's own, with the path to that project as its only change.
func TestLibraryBuildsAndLoadsAProject(t *testing.T) {
	t.Parallel()
	p := newProject(t, "Hello from the library")
	p.write("devload.yaml", "images: [{name: "+p.name+"}]")
	source := strings.NewReplacer("package devload_test", "package main",
		"examples/ci/devload.yaml", p.path("devload.yaml")).Replace(readFile(t, filepath.Join("..", "example_test.go")))
	p.write("../main.go", source+"\nfunc main() { Example() }\n")
	compile := p.with("CGO_ENABLED=0").program("go", "build", "-o", p.path("../example"), p.path("../main.go"))
	compile.Dir = ".."
	output(t, compile)

	printed := p.shell("../example").wantStatus(0).stdout
	name := strings.TrimSpace(strings.TrimPrefix(printed, "pods can name "))
	wantPodsToPrint(t, theLab.Cluster, name, "Hello from the library", worker())
	// The command finds the library's build in the record, and has nothing to send.
	p.load("load").want(t, "present", 0)
}
