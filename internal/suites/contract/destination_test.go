package contract

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/devload/devload/internal/cli"
	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/internal/testkit/kubetest"
	"github.com/devload/devload/pkg/detect"
)

// twoClusters is a skaffold project that has built appName, with the contexts current and pinned.
type twoClusters struct {
	current, pinned  *cluster
	kubeconfig, file string
}

// newTwoClusters gives each context a namespace that has no workloads. rest follows the artifacts in skaffold's file.
func newTwoClusters(t *testing.T, pinnedVia detect.Via, rest, builtProfiles string) twoClusters {
	t.Helper()
	folder := t.TempDir()
	two := twoClusters{
		current: startCluster(t, detect.ViaVM, "node-a"), pinned: startCluster(t, pinnedVia, "node-b"),
		kubeconfig: filepath.Join(folder, "kubeconfig"), file: filepath.Join(folder, "skaffold.yaml"),
	}
	joined := clientcmdapi.NewConfig()
	joined.CurrentContext = "current"
	for name, each := range map[string]*cluster{"current": two.current, "pinned": two.pinned} {
		own, err := clientcmd.LoadFromFile(each.Kubeconfig)
		check(t, err)
		joined.Clusters[name] = own.Clusters[kubetest.Context]
		joined.Contexts[name] = &clientcmdapi.Context{Cluster: name, Namespace: "empty"}
	}
	check(t, clientcmd.WriteToFile(*joined, two.kubeconfig))
	text := "apiVersion: skaffold/v4beta9\nbuild: {artifacts: [{image: app}]}\n" + rest
	check(t, os.WriteFile(two.file, []byte(text), 0o600))
	home, err := project.Home(two.file)
	check(t, err)
	built := record.Build{Image: appName, Name: appName, Source: save(t, "built"), Profiles: builtProfiles}
	check(t, record.Of(home).Save(t.Context(), built))
	return two
}

// run returns all that the command printed.
func (two twoClusters) run(t *testing.T, wantStatus int, args ...string) string {
	t.Helper()
	var printed bytes.Buffer
	streams := cli.Streams{In: strings.NewReader(""), Out: &printed, Err: &printed}
	args = append(args, "--kubeconfig", two.kubeconfig, "--file", two.file, "--timeout", "1m")
	if status := cli.Run(t.Context(), args, streams); status != wantStatus {
		t.Fatalf("devload %v: got the status %d, want %d\n%s", args, status, wantStatus, &printed)
	}
	return printed.String()
}

func wantPrinted(t *testing.T, printed string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(printed, part) {
			t.Errorf("no %q in %q", part, printed)
		}
	}
}

func TestLoadOfAProjectGoesWhereItDeploys(t *testing.T) {
	t.Parallel()
	const pins = "deploy: {kubeContext: pinned}\n"
	const profile = "profiles: [{name: p, deploy: {kubeContext: pinned}}]\n"
	for name, c := range map[string]struct {
		rest, builtProfiles string
		args                []string
		isPinned            bool
	}{
		"a plain load":                {rest: pins, isPinned: true},
		"the project's image by name": {rest: pins, args: []string{save(t, "built"), "--as", appName}, isPinned: true},
		"the profile that was built":  {rest: profile, builtProfiles: "p", isPinned: true},
		"a profile that was not":      {rest: profile},
		"a flag":                      {rest: pins, args: []string{"--context=current"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			two := newTwoClusters(t, detect.ViaVM, c.rest, c.builtProfiles)
			two.run(t, 0, append([]string{"load"}, c.args...)...)
			loaded, other := two.current, two.pinned
			if c.isPinned {
				loaded, other = other, loaded
			}
			other.wantNoWrites(t)
			loaded.wantOutput(t, appName, "built")
		})
	}
}

func TestLoadOfAnotherImageStaysWithTheCurrentContext(t *testing.T) {
	t.Parallel()
	two := newTwoClusters(t, detect.ViaVM, "deploy: {kubeContext: pinned}", "")
	two.run(t, 0, "load", imagetest.Save(t, imagetest.Archive("tool:1", "other").Tar()))
	two.pinned.wantNoWrites(t)
	two.current.wantOutput(t, "tool:1", "other")
}

func TestRolloutTakesTheProjectsNamespace(t *testing.T) {
	t.Parallel()
	two := newTwoClusters(t, detect.ViaVM,
		"deploy: {kubeContext: pinned, kubectl: {defaultNamespace: "+kubetest.Namespace+"}}", "")
	two.pinned.AddDeployment("app", appName)
	two.run(t, 1, "load", "--rollout", "--namespace=empty")
	wantPrinted(t, two.run(t, 0, "load", "--rollout"),
		"Taking the context pinned from", "Taking the namespace default from", "deployment/default/app is ready")
}

func TestProjectsFileCannotAllowACluster(t *testing.T) {
	t.Parallel()
	two := newTwoClusters(t, detect.ViaSSH, "deploy: {kubeContext: pinned}", "")
	wantPrinted(t, two.run(t, 1, "load", "--allow-context=current"), "`devload allow` with --context pinned")
	wantPrinted(t, two.run(t, 0, "allow"), "the cluster of context current")
	two.run(t, 1, "load")
	two.pinned.wantNoWrites(t)
	two.current.wantNoWrites(t)
}

func TestProjectWithNoOneContextIsRefused(t *testing.T) {
	t.Parallel()
	const pins = "deploy: {kubeContext: pinned}\n"
	for rest, complaint := range map[string]string{
		pins + "---\ndeploy: {kubeContext: current}":                       "one cluster at a time",
		pins + "profiles: [{name: p, activation: [{kubeContext: ^curr}]}]": "one cluster at a time",
		pins + "---\ndeploy: {kubectl: {}}":                                "one cluster at a time",
		pins + "requires: [{path: gone}]":                                  "the required file",
		"deploy: {kubeContext: gone}":                                      `there is no context "gone"`,
	} {
		two := newTwoClusters(t, detect.ViaVM, rest, "")
		wantPrinted(t, two.run(t, 2, "load"), complaint)
		two.pinned.wantNoWrites(t)
		two.current.wantNoWrites(t)
		two.run(t, 0, "load", "--context=pinned")
	}
}

func TestHookThatCannotKnowItsClusterIsRefused(t *testing.T) {
	t.Setenv("SKAFFOLD_KUBE_CONTEXT", "current")
	two := newTwoClusters(t, detect.ViaVM, "deploy: {kubeContext: pinned}", "")
	wantPrinted(t, two.run(t, 2, "load"), "add --context to the hook's command")
	two.pinned.wantNoWrites(t)
	two.current.wantNoWrites(t)

	two.run(t, 0, "load", "--context=current")
	two.current.wantOutput(t, appName, "built")
}

func TestCommandsThatLookAtTheNodesGoWhereTheProjectDeploys(t *testing.T) {
	t.Parallel()
	two := newTwoClusters(t, detect.ViaVM, "deploy: {kubeContext: pinned}", "")
	two.run(t, 0, "load")
	two.run(t, 0, "load", imagetest.Save(t, imagetest.Archive("tool:1", "other").Tar()))
	wantPrinted(t, two.run(t, 0, "images"), "node-b")
	wantPrinted(t, two.run(t, 0, "images", "tool"), "node-a")
	wantPrinted(t, two.run(t, 0, "doctor"), "Taking the context pinned from")
	wantPrinted(t, two.run(t, 0, "prune", "app", "--all", "--dry-run"), "node-b", "Would remove 1 build")
}

func TestFaultyFileSendsNoLoadToTheWrongCluster(t *testing.T) {
	t.Parallel()
	two := newTwoClusters(t, detect.ViaVM, "deploy: {kubeContext: pinned}\nrequires: [{path: gone}]", "")
	own := []string{"load", save(t, "built"), "--as", appName}
	wantPrinted(t, two.run(t, 2, own...), "the required file", "--context")
	two.current.wantNoWrites(t)

	two.run(t, 0, append(own, "--context=pinned")...)
	two.run(t, 0, "load", save(t, "other"), "--as", "tool:1")
	two.current.wantOutput(t, "tool:1", "other")
}

func TestRolloutTakesTheNamespaceOfDevloadsOwnFile(t *testing.T) {
	t.Parallel()
	two := newTwoClusters(t, detect.ViaVM, "", "")
	write := func(text string) { check(t, os.WriteFile(two.file, []byte(text), 0o600)) }
	write("images: [{name: app}]\nnamespace: " + kubetest.Namespace + "\ndeploy: {command: touch ran}")
	two.current.AddDeployment("app", appName)
	two.run(t, 1, "load", "--rollout", "--namespace=empty")
	wantPrinted(t, two.run(t, 0, "load", "--rollout"),
		"Taking the namespace default from", "deployment/default/app is ready")
	if _, err := os.Stat(filepath.Join(filepath.Dir(two.file), "ran")); err == nil {
		t.Error("a load has run the deploy command")
	}

	write("images: [{name: app}]\nnamespace: Not_One")
	wantPrinted(t, two.run(t, 2, "load", "--rollout"), `:2: "Not_One" is not a namespace's name`)
	two.run(t, 0, "load")
}
