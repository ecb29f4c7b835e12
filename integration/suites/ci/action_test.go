//go:build integration

package ci

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
)

type workflowStep struct {
	ID, If, Uses, Run string
	With, Env         map[string]string
	Folder            string `yaml:"working-directory"`
}

// job imitates GitHub's runner, actions/cache and actions/setup-go, as their manuals describe them.
// Its PATH has no go until a step sets that up.
type job struct {
	*harness.Project
	store  string            // What actions/cache keeps between jobs, in a folder for each key.
	values map[string]string // Of the expressions.
	search string            // Its PATH.
	toSave map[string]string // The folder of each key that was not found.
	used   []string          // The actions.
}

func newJob(p *harness.Project, store string) *job {
	p.T.Helper()
	root, err := filepath.Abs(harness.InCheckout("."))
	harness.Check(p.T, err)
	return &job{
		Project: p, store: store, search: pathWithoutGo(p.T), toSave: map[string]string{},
		values: map[string]string{
			"github.action_path": root, "github.job": "test", "toJSON(matrix)": "null",
			"runner.os": "Linux", "runner.arch": "X64", "runner.temp": p.T.TempDir(),
		},
	}
}

// pathWithoutGo is one folder with a link to every other program.
func pathWithoutGo(t *testing.T) string {
	t.Helper()
	links := t.TempDir()
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		programs, _ := filepath.Glob(folder + "/*")
		for _, program := range programs {
			_ = os.Symlink(program, filepath.Join(links, filepath.Base(program))) // The first of a name wins.
		}
	}
	harness.Check(t, os.Remove(filepath.Join(links, "go")))
	return links
}

var (
	expression = regexp.MustCompile(`\$\{\{ (.*?) \}\}`)
	comparison = regexp.MustCompile(`^(\S+) ([=!])= '(.*)'$`)
)

func (j *job) expand(text string) string {
	return expression.ReplaceAllStringFunc(text, func(found string) string {
		value, isKnown := j.values[expression.FindStringSubmatch(found)[1]]
		if !isKnown {
			j.T.Fatalf("%s has no value", found)
		}
		return value
	})
}

func (j *job) holds(condition string) bool {
	return condition == "" || !slices.ContainsFunc(strings.Split(condition, " && "), func(part string) bool {
		words := comparison.FindStringSubmatch(part)
		isEqual := j.expand("${{ "+words[1]+" }}") == words[3]
		return isEqual != (words[2] == "=")
	})
}

// runAction returns the project as the job's later steps have it.
func (j *job) runAction(with map[string]string) *harness.Project {
	j.T.Helper()
	action := harness.ReadYAML[struct {
		Inputs map[string]struct{ Default string }
		Runs   struct{ Steps []workflowStep }
	}](j.T, harness.InCheckout("action.yml"))
	for name, input := range action.Inputs {
		j.values["inputs."+name] = input.Default
	}
	for name, value := range with {
		j.values["inputs."+name] = value
	}
	for _, step := range action.Runs.Steps {
		if j.holds(step.If) {
			j.runStep(step)
		}
	}
	return j.With("PATH=" + j.search)
}

func (j *job) runStep(step workflowStep) {
	j.T.Helper()
	action, _, _ := strings.Cut(step.Uses, "@")
	j.used = append(j.used, action)
	switch action {
	case "":
		j.runScript(step)
	case "actions/cache":
		j.restore(step)
	case "actions/setup-go":
		harness.WantText(j.T, harness.ReadFile(j.T, j.expand(step.With["go-version-file"])), "\ngo 1.")
		program, err := exec.LookPath("go")
		harness.Check(j.T, err)
		j.search += ":" + filepath.Dir(program)
	default:
		j.T.Fatalf("the test does not know %s", step.Uses)
	}
}

func (j *job) runScript(step workflowStep) {
	j.T.Helper()
	emptyFile := func() string {
		path := filepath.Join(j.T.TempDir(), "file")
		harness.WriteFile(j.T, path, "")
		return path
	}
	paths, outputs, variables := emptyFile(), emptyFile(), emptyFile()
	// A job's settings for its own Go code must not reach devload's.
	runner := j.With("PATH="+j.search, "RUNNER_OS=Linux", "RUNNER_TEMP="+j.values["runner.temp"],
		"GITHUB_PATH="+paths, "GITHUB_OUTPUT="+outputs, "GITHUB_ENV="+variables,
		"GITHUB_ACTION_PATH="+j.values["github.action_path"], "GOFLAGS=-mod=vendor", "GOOS=windows")
	for name, value := range step.Env {
		runner = runner.With(name + "=" + j.expand(value))
	}
	runner.Dir = j.expand(step.Folder)
	if !filepath.IsAbs(runner.Dir) {
		runner.Dir = j.Path(runner.Dir)
	}
	if said := runner.Shell(step.Run).WantStatus(0); strings.ContainsAny(said.Stdout+said.Stderr, "\x1b\r") {
		j.T.Errorf("a log holds terminal codes: %q", said.Stdout+said.Stderr)
	}
	for folder := range strings.FieldsSeq(harness.ReadFile(j.T, paths)) {
		j.search = folder + ":" + j.search
	}
	for prefix, file := range map[string]string{"steps." + step.ID + ".outputs.": outputs, "env.": variables} {
		for line := range strings.Lines(harness.ReadFile(j.T, file)) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			j.values[prefix+name] = value
		}
	}
}

func (j *job) restore(step workflowStep) {
	j.T.Helper()
	kept, folder := filepath.Join(j.store, j.expand(step.With["key"])), j.expand(step.With["path"])
	hit := "steps." + step.ID + ".outputs.cache-hit"
	j.values[hit] = "true"
	if _, err := os.Stat(kept); err == nil {
		harness.Check(j.T, os.CopyFS(folder, os.DirFS(kept)))
		return
	}
	j.values[hit], j.toSave[kept] = "", folder
	if prefix := j.expand(step.With["restore-keys"]); prefix != "" {
		similar, _ := filepath.Glob(filepath.Join(j.store, prefix+"*"))
		for _, other := range similar {
			harness.Check(j.T, os.CopyFS(folder, os.DirFS(other)))
		}
	}
}

func (j *job) end() {
	j.T.Helper()
	for kept, folder := range j.toSave {
		harness.Check(j.T, os.CopyFS(kept, os.DirFS(folder)))
	}
}

func TestWorkflowExample(t *testing.T) {
	harness.Parallel(t)
	p, namespace, store := harness.ExampleProject(t, "ci"), harness.NewNamespace(t, ""), t.TempDir()
	p, message := p.InNamespace(namespace), p.Greet()
	steps := harness.ReadYAML[struct {
		Jobs map[string]struct{ Steps []workflowStep }
	}](t, p.Path("workflow.yaml")).Jobs["test"].Steps
	// The steps before the action make the checkout and the cluster.
	at := slices.IndexFunc(steps, func(step workflowStep) bool { return strings.HasPrefix(step.Uses, "devload/") })
	first := newJob(p, store)
	later := first.runAction(steps[at].With)
	later.Shell(steps[at+1].Run).WantStatus(0)
	harness.WantLivePodsToPrint(t, harness.Lab.Cluster, namespace, 1, message)
	harness.WantEqual(t, "whether the first job set Go up", slices.Contains(first.used, "actions/setup-go"), true)
	source := "registry://" + harness.StartRegistry(t, harness.RegistryOptions{}).
		Publish(harness.NewProject(t, "third party"))
	later.Shell("devload load --registry-plain-http " + source).WantStatus(0)
	first.end()

	// The next job has another machine, with no Go and an empty home.
	second := newJob(harness.EmptyProject(t), store)
	second.runAction(map[string]string{"args": "load --offline " + source})
	harness.WantEqual(t, "whether the second job set Go up", slices.Contains(second.used, "actions/setup-go"), false)
	second.end()

	// A cache entry cannot change, so a job that shared the last one's key could never save its own images.
	other := newJob(harness.EmptyProject(t), store)
	other.values["toJSON(matrix)"] = "{\n  \"database\": \"it's $(other)\"\n}"
	other.runAction(map[string]string{"args": ""})
	harness.WantEqual(t, "the caches that another job of a matrix would save", len(other.toSave), 1)
}
