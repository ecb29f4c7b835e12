//go:build integration

package build

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/devload/devload/integration/harness"
)

// homeless moves the project to a user who can write only to it and to a temporary folder.
// Root can write anywhere, so that would show nothing.
func homeless(t *testing.T, p *harness.Project, home string) *harness.Project {
	t.Helper()
	user, err := harness.Lab.NewUser()
	harness.Check(t, err)
	folder := filepath.Join(user.Home, p.Name)
	harness.Check(t, os.CopyFS(folder, os.DirFS(p.Dir)))
	harness.Output(t, exec.CommandContext(t.Context(), "chown", "--recursive", "--reference", user.Home, folder))
	p.Dir = folder
	p.Adopt = user.Adopt
	p.Env = []string{"HOME=" + home, "DOCKER_CONFIG=", "GOCACHE=", "GOPATH=", "GOMODCACHE="}
	return p
}

// readOnlyHome has buildx, as the home of an image for CI would.
func readOnlyHome(t *testing.T) string {
	t.Helper()
	home := harness.FolderIn(t, harness.Lab.Dir)
	harness.Check(t, os.Chmod(home, 0o755))
	harness.Check(t, os.Mkdir(home+"/.docker", 0o755))
	harness.Check(t, os.Symlink(os.Getenv("DOCKER_CONFIG")+"/cli-plugins", home+"/.docker/cli-plugins"))
	return home
}

func TestDockerfileWithNoWritableHome(t *testing.T) {
	harness.Parallel(t)
	for name, home := range map[string]string{"unset": "", "absent": "/nonexistent", "read-only": readOnlyHome(t)} {
		t.Run(name, func(t *testing.T) {
			p := homeless(t, harness.NewProject(t, "one"), home)
			first := p.Run("build", "--load", "--nodes", harness.Worker()).
				WantStatus(0, "the build record is kept only in")
			if name == "read-only" {
				harness.WantText(t, first.Stderr, "buildx's state is not kept")
			}
			p.Say(p.Name)
			p.Run("build")
			p.Load("load", "--nodes", harness.Worker()).Want(t, "loaded", 1)
			harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), p.Name, harness.Worker())
			entries, err := os.ReadDir(p.Dir)
			harness.Check(t, err)
			harness.WantEqual(t, "the files in the project", len(entries), 3)
		})
	}
}

func TestChosenBuilderAppliesWithNoWritableHome(t *testing.T) {
	harness.Parallel(t)
	home := readOnlyHome(t)
	p := harness.EmptyProject(t)
	p.Write("Dockerfile", "FROM scratch\nCOPY Dockerfile /\n") // A base in the engine would need the engine's builder.
	// It cannot start, so a build that succeeds has taken another.
	harness.Output(t, p.With("DOCKER_CONFIG="+home+"/.docker").Program("docker", "buildx", "create", "--use",
		"--driver=docker-container", "--driver-opt=image=127.0.0.1:1/chosen-builder"))
	harness.Output(t, p.Program("chmod", "--recursive", "a+rX", home+"/.docker/buildx"))
	homeless(t, p, home).Try("build").WantStatus(1, "buildx's state is not kept", "chosen-builder")
}

func TestLoadOutlivesARecordThatCannotBeKept(t *testing.T) {
	harness.Parallel(t)
	p := homeless(t, harness.NewProject(t, "unrecorded"), "/nonexistent").With("TMPDIR=/nonexistent")
	p.Try("build").WantStatus(1, "record the build", "XDG_CACHE_HOME")
	p.Run("build", "--load", "--nodes", harness.Worker()).WantStatus(0, "will find an earlier build, or none")
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), "unrecorded", harness.Worker())
}

func TestGoWithNoWritableHome(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t)
	// With no imports, only the runtime has to be compiled into the empty cache.
	p.Write("go.mod", "module app\n\ngo 1.24\n")
	p.Write("main.go", "package main\n\nfunc main() { println(\"one\") }\n")
	p = homeless(t, p, "")
	p.Run("build").WantStatus(0, "the build cache is kept only in", "Go's build cache is kept only in")
	p.Load("load", "--nodes", harness.Worker()).Want(t, "loaded", 1)

	d := p.With("HOME=/nonexistent").Dev("--nodes", harness.Worker())
	d.Await("  no workload  total ")
	p.Edit("main.go", "one", p.Name)
	d.Await("  no workload  total ")
	d.Interrupt()
	harness.WantPodsToPrint(t, harness.Lab.Cluster, p.Image(), p.Name, harness.Worker())
}

func TestWasmWithNoWritableHome(t *testing.T) {
	harness.Parallel(t)
	p := harness.EmptyProject(t)
	p.Write("devload.yaml", "images: [{wasm: {file: "+p.Name+".wasm}}]")
	p.Write(p.Name+".wasm", "\x00asm\x01\x00\x00\x00\x00\x0d\x0c"+p.Name)
	homeless(t, p, readOnlyHome(t)).Load("build", "--load", "--nodes", harness.Worker()).Want(t, "loaded", 1)
}

// BuildKit wants Docker's folder only when a registry asks for a token, as Docker Hub does.
func TestRegistryTokenWithNoWritableHome(t *testing.T) {
	harness.Parallel(t)
	var sawToken atomic.Bool
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token":
			_, _ = w.Write([]byte(`{"token": "granted"}`))
		case r.Header.Get("Authorization") == "Bearer granted":
			sawToken.Store(true)
			w.WriteHeader(http.StatusNotFound)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer registry.Close()
	p := harness.EmptyProject(t)
	p.Write("Dockerfile", "FROM "+strings.TrimPrefix(registry.URL, "http://")+"/absent:v1\n")
	homeless(t, p, "/nonexistent").Try("build").WantStatus(1, "not found")
	harness.WantEqual(t, "whether the registry got its token", sawToken.Load(), true)
}
