package devload_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/event"
)

// remoteCluster returns the options for a wasm project and a cluster whose one node is not on this machine.
// The test gets a home of its own, and no engine.
func remoteCluster(t *testing.T) devload.Options {
	t.Helper()
	home := t.TempDir()
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "LocalAppData", "AppData"} {
		t.Setenv(variable, home)
	}
	t.Setenv("DOCKER_HOST", "unix://"+home+"/no.sock")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/api/v1/nodes":
			fmt.Fprint(w, `{"items": [{"metadata": {"name": "n"}, "spec": {"providerID": "kind://docker/dev/n"}}]}`)
		case "/api/v1/namespaces/kube-system":
			fmt.Fprint(w, `{"metadata": {"uid": "identity"}}`)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(server.Close)
	write := func(name, text string) string {
		path := filepath.Join(home, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	write("app.wasm", "\x00asm\x01\x00\x00\x00")
	return devload.Options{
		File: write("devload.yaml", "images: [{name: app, wasm: {file: app.wasm}}]"),
		Kubeconfig: write("kubeconfig", fmt.Sprintf("current-context: a\n"+
			"contexts: [{name: a, context: {cluster: a}}]\nclusters: [{name: a, cluster: {server: %q}}]", server.URL)),
		Via: detect.ViaExec,
	}
}

func TestAllowOpensTheGuard(t *testing.T) {
	options := remoteCluster(t)
	options.Rollout = devload.RolloutRestart // The guard is then asked before anything is built.
	report, err := devload.BuildAndLoad(t.Context(), options)
	if devload.CodeOf(err) != devload.CodeNotAllowed || len(report.Images) != 0 {
		t.Fatalf("before Allow, got %+v and %v", report, err)
	}
	if err := devload.Allow(t.Context(), options); err != nil {
		t.Fatal(err)
	}
	// The load still fails, since the node has no container.
	report, err = devload.BuildAndLoad(t.Context(), options)
	if devload.CodeOf(err) == devload.CodeNotAllowed || len(report.Images) != 1 {
		t.Fatalf("after Allow, got %+v and %v", report, err)
	}
	for _, sources := range [][]devload.Source{nil, {{From: "app:dev"}}} {
		again, err := devload.Load(t.Context(), options, sources...)
		if len(again.Images) != 1 || again.Images[0].Ref != report.Images[0].Ref {
			t.Errorf("a load of %v got %+v and %v", sources, again, err)
		}
	}
}

func TestFailuresHaveTheirCodes(t *testing.T) {
	options := remoteCluster(t)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	unknownRollout := options
	unknownRollout.Rollout = "sideways"
	errorOf := func(_ *devload.Report, err error) error { return err }
	for want, err := range map[devload.Code]error{
		devload.CodeNothingBuilt:      errorOf(devload.Load(t.Context(), options)),
		devload.CodeEngineUnreachable: errorOf(devload.Load(t.Context(), options, devload.Source{From: "other:dev"})),
		devload.CodeUsage:             errorOf(devload.BuildAndLoad(t.Context(), unknownRollout)),
		devload.CodeInterrupted:       devload.Allow(cancelled, options),
	} {
		if got := devload.CodeOf(err); got != want {
			t.Errorf("%v has the code %q, want %q", err, got, want)
		}
	}
}

func TestOnEventAndLogGetTheSameEvents(t *testing.T) {
	options := remoteCluster(t)
	options.AllowedContexts = []string{"a"}
	var log strings.Builder
	byKind := map[event.Kind]event.Event{}
	options.Log = &log
	options.OnEvent = func(e event.Event) { byKind[e.Kind] = e }
	// The name makes the load warn, before it fails for want of the node's container.
	project := "images: [{name: 'app:latest', wasm: {file: app.wasm}}]"
	if err := os.WriteFile(options.File, []byte(project), 0o600); err != nil {
		t.Fatal(err)
	}
	report, err := devload.BuildAndLoad(t.Context(), options)
	if err == nil || len(report.Images) != 1 {
		t.Fatalf("got %+v and %v, want a build whose load fails", report, err)
	}
	built, want := byKind[event.Built], report.Images[0]
	if built.Image != string(want.Name) || built.Ref != string(want.Ref) {
		t.Errorf("got the event %+v, want one for %s", built, want.Ref)
	}
	if loaded, isThere := byKind[event.Loaded]; isThere {
		t.Errorf("got %+v for a load that has failed", loaded)
	}
	if warning := byKind[event.Warning].Text; warning == "" || !strings.Contains(log.String(), "warning: "+warning) {
		t.Errorf("got the warning %q and the log %q", warning, &log)
	}
}
