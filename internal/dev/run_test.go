package dev

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/devload/devload/internal/session"
	"github.com/devload/devload/pkg/detect"
)

func TestInterruptEndsARoundsWaitForTheCluster(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	target := detect.Options{Kubeconfig: filepath.Join(t.TempDir(), "absent")}
	r := &runner{session: session.New(session.Options{Target: target, Wait: 2 * time.Second})}
	defer r.session.Close()
	if _, err := r.buildAndLoad(ctx, Work{}, session.BuildRequest{}, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("it ended with %v", err)
	}
}

func TestARoundBuildsTheLastGoodProjectWhileItsFileIsBroken(t *testing.T) {
	folder := t.TempDir()
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "LocalAppData", "AppData"} {
		t.Setenv(variable, folder)
	}
	t.Setenv("DOCKER_HOST", "unix://"+folder+"/no.sock")
	write := func(name, text string) string {
		path := filepath.Join(folder, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"items": [{"metadata": {"name": "n"}, "spec": {"providerID": "kind://docker/dev/n"}}]}`)
	}))
	defer server.Close()
	write("app.wasm", "\x00asm\x01\x00\x00\x00")
	options := session.Options{File: write("devload.yaml", "images: [{name: app, wasm: {file: app.wasm}}]")}
	options.Load.Via = detect.ViaExec
	options.Target.Kubeconfig = write("kubeconfig", fmt.Sprintf("current-context: a\n"+
		"contexts: [{name: a, context: {cluster: a}}]\nclusters: [{name: a, cluster: {server: %q}}]", server.URL))
	r := &runner{
		session: session.New(options), client: newAPIClient(nil), nodes: &nodeWatch{}, ports: &ports{},
		preload: &preloader{},
	}
	r.connect = func(s *session.Session) error { return s.Connect(t.Context()) }
	defer r.session.Close()

	targets, _, err := r.readProject(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	write("devload.yaml", "images: [")
	if _, _, err := r.readProject(t.Context()); err == nil {
		t.Fatal("the broken file was read")
	}
	// The load fails, since the node is out of reach.
	work := Work{Targets: targets}
	if builds, err := r.buildAndLoad(t.Context(), work, r.request(work), nil); len(builds) != 1 {
		t.Errorf("nothing was built: %v", err)
	}
}
