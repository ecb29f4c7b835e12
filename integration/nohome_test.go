//go:build integration

package integration

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// homeless moves the project to a user who can write only to it and to a temporary folder.
// Root can write anywhere, so that would show nothing.
func homeless(t *testing.T, p *project, home string) *project {
	t.Helper()
	user, err := theLab.NewUser()
	check(t, err)
	folder := filepath.Join(user.Home, p.name)
	check(t, os.CopyFS(folder, os.DirFS(p.dir)))
	output(t, exec.CommandContext(t.Context(), "chown", "--recursive", "--reference", user.Home, folder))
	p.dir = folder
	p.adopt = user.Adopt
	p.env = []string{"HOME=" + home, "DOCKER_CONFIG=", "GOCACHE=", "GOPATH=", "GOMODCACHE="}
	return p
}

// readOnlyHome has buildx, as the home of an image for CI would.
func readOnlyHome(t *testing.T) string {
	t.Helper()
	home := folderIn(t, theLab.Dir)
	check(t, os.Chmod(home, 0o755))
	check(t, os.Mkdir(home+"/.docker", 0o755))
	check(t, os.Symlink(os.Getenv("DOCKER_CONFIG")+"/cli-plugins", home+"/.docker/cli-plugins"))
	return home
}

func TestDockerfileWithNoWritableHome(t *testing.T) {
	t.Parallel()
	for name, home := range map[string]string{"unset": "", "absent": "/nonexistent", "read-only": readOnlyHome(t)} {
		t.Run(name, func(t *testing.T) {
			p := homeless(t, newProject(t, "one"), home)
			first := p.run("build", "--load", "--nodes", worker()).wantStatus(0, "the build record is kept only in")
			if name == "read-only" {
				wantText(t, first.stderr, "buildx's state is not kept")
			}
			p.say(p.name)
			p.run("build")
			p.load("load", "--nodes", worker()).want(t, "loaded", 1)
			wantPodsToPrint(t, theLab.Cluster, p.image(), p.name, worker())
			entries, err := os.ReadDir(p.dir)
			check(t, err)
			wantEqual(t, "the files in the project", len(entries), 3)
		})
	}
}

func TestChosenBuilderAppliesWithNoWritableHome(t *testing.T) {
	t.Parallel()
	home := readOnlyHome(t)
	p := emptyProject(t)
	p.write("Dockerfile", "FROM scratch\nCOPY Dockerfile /\n") // A base in the engine would need the engine's builder.
	// It cannot start, so a build that succeeds has taken another.
	output(t, p.with("DOCKER_CONFIG="+home+"/.docker").program("docker", "buildx", "create", "--use",
		"--driver=docker-container", "--driver-opt=image=127.0.0.1:1/chosen-builder"))
	output(t, p.program("chmod", "--recursive", "a+rX", home+"/.docker/buildx"))
	homeless(t, p, home).try("build").wantStatus(1, "buildx's state is not kept", "chosen-builder")
}

func TestLoadOutlivesARecordThatCannotBeKept(t *testing.T) {
	t.Parallel()
	p := homeless(t, newProject(t, "unrecorded"), "/nonexistent").with("TMPDIR=/nonexistent")
	p.try("build").wantStatus(1, "record the build", "XDG_CACHE_HOME")
	p.run("build", "--load", "--nodes", worker()).wantStatus(0, "will find an earlier build, or none")
	wantPodsToPrint(t, theLab.Cluster, p.image(), "unrecorded", worker())
}

func TestGoWithNoWritableHome(t *testing.T) {
	t.Parallel()
	p := emptyProject(t)
	// With no imports, only the runtime has to be compiled into the empty cache.
	p.write("go.mod", "module app\n\ngo 1.24\n")
	p.write("main.go", "package main\n\nfunc main() { println(\"one\") }\n")
	p = homeless(t, p, "")
	p.run("build").wantStatus(0, "the build cache is kept only in", "Go's build cache is kept only in")
	p.load("load", "--nodes", worker()).want(t, "loaded", 1)

	d := p.with("HOME=/nonexistent").dev("--nodes", worker())
	d.await("  no workload  total ")
	p.edit("main.go", "one", p.name)
	d.await("  no workload  total ")
	d.interrupt()
	wantPodsToPrint(t, theLab.Cluster, p.image(), p.name, worker())
}

func TestWasmWithNoWritableHome(t *testing.T) {
	t.Parallel()
	p := emptyProject(t)
	p.write("devload.yaml", "images: [{wasm: {file: "+p.name+".wasm}}]")
	p.write(p.name+".wasm", "\x00asm\x01\x00\x00\x00\x00\x0d\x0c"+p.name)
	homeless(t, p, readOnlyHome(t)).load("build", "--load", "--nodes", worker()).want(t, "loaded", 1)
}

// BuildKit wants Docker's folder only when a registry asks for a token, as Docker Hub does.
func TestRegistryTokenWithNoWritableHome(t *testing.T) {
	t.Parallel()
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
	p := emptyProject(t)
	p.write("Dockerfile", "FROM "+strings.TrimPrefix(registry.URL, "http://")+"/absent:v1\n")
	homeless(t, p, "/nonexistent").try("build").wantStatus(1, "not found")
	wantEqual(t, "whether the registry got its token", sawToken.Load(), true)
}
