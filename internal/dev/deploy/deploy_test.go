//go:build unix

package deploy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/event"
)

// No test connects to these servers.
const twoClusters = `apiVersion: v1
kind: Config
current-context: live
clusters:
  - {name: live, cluster: {server: "https://127.0.0.1:1"}}
  - {name: kind, cluster: {server: "https://127.0.0.1:2"}}
users: [{name: admin, user: {token: live-secret}}, {name: me, user: {token: kind-secret}}]
contexts:
  - {name: live, context: {cluster: live, user: admin, namespace: money}}
  - {name: "kind's $HOME", context: {cluster: kind, user: me, namespace: own}}
`

const kind = "kind's $HOME"

// TestMain lets a command run the test's program as a deployer, which says where kubectl's library would go.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "where" {
		m.Run()
		return
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil)
	namespace, _, _ := loaded.Namespace()
	config, err := loaded.ClientConfig()
	if err != nil {
		panic(err)
	}
	fmt.Fprintln(os.Stdout, config.Host, config.BearerToken, namespace)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, what, got, wanted string) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s is %q, want %q", what, got, wanted)
	}
}

// setUp gives the test a kubeconfig in its current folder, and checks at its end that no file is left behind.
func setUp(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("config", []byte(twoClusters), 0o600))
	self, err := os.Executable()
	check(t, err)
	scratch := t.TempDir()
	t.Setenv("SELF", self)
	t.Setenv("KUBECONFIG", "config")
	t.Setenv("TMPDIR", scratch)
	t.Cleanup(func() {
		if left, _ := os.ReadDir(scratch); len(left) > 0 {
			t.Errorf("%v is left behind", left)
		}
	})
}

// run returns the command's output. It cancels the run when the command prints "started".
func run(t *testing.T, folder, line string, target Target) (string, error) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var lines []string
	ctx = event.Listen(ctx, func(e event.Event) {
		if e.Kind == event.BuildOutput && e.Image == event.Deploy {
			lines = append(lines, e.Text)
		}
		if e.Text == "started" {
			cancel()
		}
	})
	err := Run(ctx, spec.Deploy{Command: line, Folder: folder}, target)
	return strings.Join(lines, "\n"), err
}

func TestCommandGoesToDevsClusterAndNamespace(t *testing.T) {
	for name, c := range map[string]struct {
		target           Target
		variable, wanted string
	}{
		"the context's namespace": {Target{Context: kind}, "config", "own"},
		"another namespace":       {Target{Context: kind, Namespace: "shop"}, "config", "shop"},
		"a list of files":         {Target{Context: kind}, ":missing:config", "own"},
		"a named file":            {Target{Context: kind, Kubeconfig: "config"}, "missing", "own"},
	} {
		t.Run(name, func(t *testing.T) {
			setUp(t)
			t.Setenv("KUBECONFIG", c.variable)
			got, err := run(t, t.TempDir(), `"$SELF" where`, c.target)
			check(t, err)
			want(t, "the destination", got, "https://127.0.0.1:2 kind-secret "+c.wanted)
		})
	}
}

func TestUsersVariablesCannotLeadElsewhere(t *testing.T) {
	setUp(t)
	for _, name := range []string{
		"HELM_KUBECONTEXT", "HELM_NAMESPACE", "HELM_KUBEAPISERVER", "HELM_KUBETOKEN", "SKAFFOLD_KUBE_CONTEXT",
		"KAPP_KUBECONFIG", "DEVLOAD_KUBECONFIG", "DEVLOAD_CONTEXT", "HELM_DRIVER",
	} {
		t.Setenv(name, "users-own")
	}
	got, err := run(t, "", `env | grep users-own; echo "$HELM_KUBECONTEXT/$HELM_NAMESPACE/$DEVLOAD_NAMESPACE"`,
		Target{Context: kind, Namespace: "shop"})
	check(t, err)
	want(t, "the variables", got, "HELM_DRIVER=users-own\n"+kind+"/shop/shop")
}

func TestKubeconfigThatIsWrittenHasNoCredentials(t *testing.T) {
	setUp(t)
	got, err := run(t, "", `cat "${KUBECONFIG%%:*}"`, Target{Context: kind})
	check(t, err)
	if strings.Contains(got, "secret") || !strings.Contains(got, "current-context: kind") {
		t.Errorf("it holds:\n%s", got)
	}
}

func TestNothingRunsWithoutDevsCluster(t *testing.T) {
	setUp(t)
	check(t, os.WriteFile("a:b", []byte(twoClusters), 0o600))
	for wanted, target := range map[string]Target{
		`there is no context "gone"`:       {Context: "gone"},
		"now leads to https://127.0.0.1:2": {Context: kind, Server: "https://127.0.0.1:3"},
		"KUBECONFIG cannot hold a path":    {Context: kind, Kubeconfig: "a:b"},
	} {
		got, err := run(t, "", "echo ran", target)
		if got != "" || !strings.Contains(fmt.Sprint(err), wanted) {
			t.Errorf("%+v gives %q and %v, want %q", target, got, err, wanted)
		}
	}
}

func TestErrorEndsWithTheCommandsLastLines(t *testing.T) {
	setUp(t)
	folder := t.TempDir()
	check(t, os.WriteFile(filepath.Join(folder, "reason"), []byte("Error: no chart"), 0o600))
	_, err := run(t, folder, "echo Installing; cat reason >&2; exit 3", Target{Context: kind})
	want(t, "the code", string(problem.CodeOf(err)), "deploy-failed")
	want(t, "the error", fmt.Sprint(err), "the deploy command has failed: exit status 3\nInstalling\nError: no chart")
}

func TestInterruptReachesAProgramInTheLineAndLetsItFinish(t *testing.T) {
	setUp(t)
	const helm = `trap 'sleep 0.2; "$SELF" where; exit 1' INT; echo started; while :; do sleep 0.05; done`
	check(t, os.WriteFile("helm", []byte(helm), 0o600))
	got, err := run(t, "", "sh helm && echo next", Target{Context: kind})
	want(t, "the output", got, "started\nhttps://127.0.0.1:2 kind-secret own")
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestProgramThatIgnoresTheInterruptIsEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	output, input, err := os.Pipe()
	check(t, err)
	defer output.Close()
	cmd := exec.CommandContext(ctx, "sh", "-c", "trap '' INT; sleep 30 & echo; wait")
	cmd.Stdout, cmd.WaitDelay = input, time.Millisecond
	go func() {
		_, _ = output.Read(make([]byte, 1))
		cancel()
	}()
	_ = runAsGroup(ctx, cmd)
	check(t, errors.Join(input.Close(), output.SetReadDeadline(time.Now().Add(10*time.Second))))
	_, err = output.Read(make([]byte, 1))
	want(t, "a read of the program's output", fmt.Sprint(err), "EOF")
}

func TestInputsAreTheWatchedFilesAndFolders(t *testing.T) {
	chart := t.TempDir()
	values := filepath.Join(t.TempDir(), "values.yaml")
	got := Inputs(spec.Deploy{Watch: []string{chart, values}})
	if !reflect.DeepEqual(got, build.Inputs{Files: []string{values}, Trees: []string{chart}}) {
		t.Errorf("got %+v", got)
	}
}
