//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type workflowStep struct {
	Uses, Run string
	With, Env map[string]string
	Folder    string `yaml:"working-directory"`
}

// runAction does a runner's part: it fills in the expressions, runs each step, and extends the PATH.
func (p *project) runAction(with map[string]string) *project {
	p.t.Helper()
	root, err := filepath.Abs("..")
	check(p.t, err)
	action := readYAML[struct {
		Inputs map[string]struct{ Default string }
		Runs   struct{ Steps []workflowStep }
	}](p.t, filepath.Join(root, "action.yml"))
	pairs := []string{"${{ github.action_path }}", root}
	for name, value := range with {
		pairs = append(pairs, "${{ inputs."+name+" }}", value)
	}
	for name, input := range action.Inputs { // The first pair that matches wins.
		pairs = append(pairs, "${{ inputs."+name+" }}", input.Default)
	}
	expand, temporary := strings.NewReplacer(pairs...).Replace, p.t.TempDir()
	pathFile := filepath.Join(temporary, "path")
	for _, step := range action.Runs.Steps {
		// A job's settings for its own Go code must not reach devload's.
		runner := p.with("RUNNER_TEMP="+temporary, "GITHUB_PATH="+pathFile, "GOFLAGS=-mod=vendor", "GOOS=windows")
		for name, value := range step.Env {
			runner = runner.with(name + "=" + expand(value))
		}
		runner.dir = expand(step.Folder)
		if !filepath.IsAbs(runner.dir) {
			runner.dir = p.path(runner.dir)
		}
		if said := runner.shell(step.Run).wantStatus(0); strings.ContainsAny(said.stdout+said.stderr, "\x1b\r") {
			p.t.Errorf("a log holds terminal codes: %q", said.stdout+said.stderr)
		}
	}
	return p.with("PATH=" + strings.TrimSpace(readFile(p.t, pathFile)) + ":" + os.Getenv("PATH"))
}

func TestWorkflowExample(t *testing.T) {
	t.Parallel()
	p, namespace := exampleProject(t, "ci"), newNamespace(t, "")
	p, message := p.inNamespace(namespace), p.greet()
	steps := readYAML[struct {
		Jobs map[string]struct{ Steps []workflowStep }
	}](t, p.path("workflow.yaml")).Jobs["test"].Steps
	// The steps before the action make the checkout and the cluster.
	at := slices.IndexFunc(steps, func(step workflowStep) bool { return strings.HasPrefix(step.Uses, "devload/") })
	p.runAction(steps[at].With).shell(steps[at+1].Run).wantStatus(0)
	wantLivePodsToPrint(t, theLab.Cluster, namespace, 1, message)
}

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

func TestCompletion(t *testing.T) {
	t.Parallel()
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
