//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/devload/devload/integration/lab/process"
)

// goProgram is a small web service, which prints its mark and ends.
const goProgram = `package main

import (
	"fmt"
	"net/http"
	"os"
)

func main() {
	fmt.Println(%q)
	if len(os.Args) > 1 {
		panic(http.ListenAndServe(os.Args[1], http.FileServer(http.Dir("."))))
	}
}
`

var goEdited = situation{title: "A Go file edited", rebuild: true}

// devloadGo and koBuild are timed from the edit: they compile, make the image and load it.
func devloadGo(base string) contender {
	return contender{
		title: "devload", image: "bench/go:dev", editsGo: true,
		load: func(r *rig, ctx context.Context, image string) (int64, error) {
			project := fmt.Sprintf("images: [{name: %q, go: {base: %q}}]\n", image, base)
			if err := os.WriteFile(filepath.Join(r.goProject(), "devload.yaml"), []byte(project), 0o644); err != nil {
				return 0, err
			}
			// Its peak memory would be the compiler's.
			return 0, r.inGoProject(exec.CommandContext(ctx, r.devload, "build", "--load"))
		},
	}
}

func koBuild(base string) contender {
	pushed := registryHost + "/bench/base/" + base // ko reads a base fastest from a registry.
	return contender{
		title: "`ko build` to `kind.local`", image: "kind.local/app:dev", editsGo: true, settle: kindLoad.settle,
		setUp: func(r *rig, ctx context.Context) (func(), error) {
			stop, err := r.startRegistry(ctx)
			if err != nil {
				return nil, err
			}
			if err := errors.Join(process.Run(r.lab.Engine.Docker(ctx, "tag", base, pushed)), process.Run(r.lab.Engine.Docker(ctx, "push", pushed))); err != nil {
				stop()
				return nil, err
			}
			return stop, nil
		},
		load: func(r *rig, ctx context.Context, _ string) (int64, error) {
			return 0, r.inGoProject(exec.CommandContext(ctx, "ko", "build", "--base-import-paths", "--tags=dev", "--sbom=none", "--insecure-registry", "."),
				"KO_DOCKER_REPO=kind.local", "KIND_CLUSTER_NAME="+r.lab.Cluster.Name, "KO_DEFAULTBASEIMAGE="+pushed)
		},
	}
}

func (r *rig) goProject() string { return filepath.Join(r.user.Home, "app") }

func (r *rig) inGoProject(cmd *exec.Cmd, env ...string) error {
	cmd = r.user.Adopt(cmd)
	cmd.Dir, cmd.Env = r.goProject(), append(append(cmd.Env, env...), "GOPATH="+filepath.Join(r.user.Home, "go"), "GOCACHE="+filepath.Join(r.user.Home, "go-cache"))
	return process.Run(cmd)
}

// editGo returns what the program now prints.
func (r *rig) editGo() (string, error) {
	mark := rand.Text()
	return mark, errors.Join(
		os.MkdirAll(r.goProject(), 0o755),
		os.WriteFile(filepath.Join(r.goProject(), "go.mod"), []byte("module example.com/app\n\ngo 1.24\n"), 0o644),
		os.WriteFile(filepath.Join(r.goProject(), "main.go"), fmt.Appendf(nil, goProgram, mark), 0o644))
}

// printedBy runs the image on the node.
func (r *rig) printedBy(ctx context.Context, node, image string) (string, error) {
	if image == devloadGo("").image {
		image = "docker.io/" + image
	}
	return process.Output(r.lab.Engine.Docker(ctx, "exec", node, "ctr", "--namespace=k8s.io", "run", "--rm", image, rand.Text()))
}
