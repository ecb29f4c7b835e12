package cli

import (
	"context"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/devload/devload/internal/cli/link"
	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/loaders"
)

// TestScripts runs testdata/*.txtar, in which `devload STATUS ARG...` runs the program and checks its exit status.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("DOCKER_HOST", "unix://"+env.WorkDir+"/no.sock")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"devload": func(script *testscript.TestScript, _ bool, args []string) {
				status := "0"
				if exit, ok := script.Exec("devload-main", args[1:]...).(interface{ ExitCode() int }); ok {
					status = strconv.Itoa(exit.ExitCode())
				}
				if status != args[0] {
					script.Fatalf("exit status %s, want %s", status, args[0])
				}
			},
		},
	})
}

func TestMain(m *testing.M) {
	main := func() {
		status := Run(context.Background(), Arguments(os.Args), Streams{os.Stdin, os.Stdout, os.Stderr})
		os.Exit(status) //nolint:forbidigo // This is the program's main.
	}
	// testscript would put a command of this name on PATH, where it would pass for the real tool.
	if _, isLink := link.LinkedAs(os.Args[0]); isLink {
		main()
	}
	testscript.Main(m, map[string]func(){"devload-main": main, "scripted-dev": scriptedDev})
}

func TestInterruptHasItsOwnStatus(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	t.Setenv("DOCKER_HOST", "unix://"+t.TempDir()+"/no.sock")
	var out, errs strings.Builder
	status := Run(ctx, []string{"detect", "--cluster", "kind/a", "-o", "json"}, Streams{Out: &out, Err: &errs})
	if status != 130 || !strings.Contains(out.String(), `"errorCode": "interrupted"`) {
		t.Errorf("status %d with %s%s", status, &out, &errs)
	}
}

func TestForeignTextCannotControlTheTerminal(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\x07\r\u202eb"
	encoded := newConsole(Streams{}, &globals{}).encode(nil, map[string]string{"name": hostile})
	for _, shown := range []string{printable(hostile), encoded} {
		if strings.ContainsAny(shown, "\x1b\u009b\x07\r\u202e") || !strings.Contains(shown, "[2J") {
			t.Errorf("shown as %q", shown)
		}
	}
}

func TestNamespaceFlagBeatsTheVariableForAll(t *testing.T) {
	t.Setenv("DEVLOAD_ALL_NAMESPACES", "true")
	for line, want := range map[string]string{"version -q": "", "version -q -n shop": "shop"} {
		a := newApp(Streams{})
		root := a.rootCommand()
		root.SetArgs(strings.Fields(line))
		err := root.Execute()
		if err != nil || a.options.Scope(&kube.Client{Namespace: "default"}) != want {
			t.Errorf("%s: got %v and %+v, want the namespace %q", line, err, a.globals, want)
		}
	}
}

func TestTimeoutEndsTheWaitForStandardInput(t *testing.T) {
	silent, writer := io.Pipe()
	defer writer.Close()
	for _, flag := range []string{"--from-manifests=-", "--from-build=-", "-"} {
		var errs strings.Builder
		args := []string{"load", flag, "--timeout=10ms", "--kubeconfig", t.TempDir() + "/absent"}
		status := Run(t.Context(), args, Streams{In: silent, Out: io.Discard, Err: &errs})
		if status != 1 || !strings.Contains(errs.String(), "not done within 10ms") {
			t.Errorf("%s: status %d with %s", flag, status, &errs)
		}
	}
}

func TestDryRunSaysThatOnlyANameWouldMove(t *testing.T) {
	node := loaders.NodeReport{Status: loaders.Skipped, Reason: "dry run", ID: "sha256:1", LayersPresent: 2}
	got := describeOutcome(node)
	if want := "dry run: would send 0 B; 2 layers already there"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSummaryCountsTheFilesOfADelta(t *testing.T) {
	node := loaders.NodeReport{
		Status: loaders.Loaded, LayersPatched: 1, FilesPatched: 3, BytesSent: 3000, LayersPresent: 2,
	}
	if got, want := describeOutcome(node), "3 files as a delta, 3.0 kB; 2 layers already there"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	node.LayersSent = 1
	got, want := describeOutcome(node), "3 files as a delta and 1 layer sent, 3.0 kB; 2 already there"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
