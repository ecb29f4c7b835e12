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
	"time"

	"github.com/devload/devload/integration/lab/process"
)

// goProgram is a small web service. It prints its mark, and serves only if it is given an address.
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

// goProject is one side's copy of the program. All share the user's compile cache.
type goProject struct {
	rig   *rig
	dir   string
	image string // In full, as ctr wants it.
	mark  string // What the program now prints.
}

func (r *rig) newGoProject(image, base string) (*goProject, error) {
	dir, err := os.MkdirTemp(r.user.Home, "app")
	if err != nil {
		return nil, err
	}
	p := &goProject{rig: r, dir: dir, image: image}
	return p, errors.Join(os.Chmod(dir, 0o755), p.edit(),
		p.write("go.mod", "module example.com/app\n\ngo 1.24\n"),
		p.write("devload.yaml", fmt.Sprintf("images: [{name: %q, go: {base: %q}}]\n", image, base)))
}

func (p *goProject) write(name, text string) error {
	return os.WriteFile(filepath.Join(p.dir, name), []byte(text), 0o644)
}

func (p *goProject) edit() error {
	p.mark = rand.Text()
	return p.write("main.go", fmt.Sprintf(goProgram, p.mark))
}

// command prepares a program to run in the project, as the user.
func (p *goProject) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd, home := p.rig.asUser(ctx, program, args...), p.rig.user.Home
	cmd.Dir = p.dir
	cmd.Env = append(cmd.Env,
		"CGO_ENABLED=0", "GOPATH="+filepath.Join(home, "go"), "GOCACHE="+filepath.Join(home, "go-cache"))
	return cmd
}

// checkNodes fails unless, on every node, CRI knows the image and it prints the last edit.
func (p *goProject) checkNodes(ctx context.Context, lag time.Duration) error {
	r := p.rig
	return onEach(r.lab.Cluster.Nodes, func(node string) error {
		inspect := func() error { return r.docker(ctx, "exec", node, "crictl", "inspecti", p.image) }
		if err := within(ctx, lag, inspect); err != nil {
			return err
		}
		printed, err := r.ctr(ctx, node, "run", "--rm", p.image, rand.Text())
		if err == nil && (len(printed) != 1 || printed[0] != p.mark) {
			return fmt.Errorf("%s prints %q, want %s", p.image, printed, p.mark)
		}
		return err
	})
}

// building is the side that compiles an edit, makes the image and loads it, all in one command.
func (p *goProject) building(title string, lag time.Duration, command func(ctx context.Context) *exec.Cmd) side {
	return side{
		title:   title,
		prepare: func(context.Context) error { return p.edit() },
		// Only the time: the peak memory would be the compiler's.
		run: func(ctx context.Context) (sample, error) {
			return timed(func() error { return process.Run(command(ctx)) })
		},
		check: func(ctx context.Context) error { return p.checkNodes(ctx, lag) },
	}
}

// goOn compares `devload build --load` with ko.
func goOn(base string) func(r *rig, ctx context.Context) error {
	return func(r *rig, ctx context.Context) error {
		if err := errors.Join(r.keepBase(ctx), r.startRegistry(ctx)); err != nil {
			return err
		}
		pushed := registryHost + "/bench/base/" + base // ko reads a base fastest from a registry.
		if err := errors.Join(r.docker(ctx, "tag", base, pushed), r.docker(ctx, "push", pushed)); err != nil {
			return err
		}
		ours, err := r.newGoProject("docker.io/bench/go:dev", base)
		if err != nil {
			return err
		}
		theirs, err := r.newGoProject("kind.local/app:dev", base)
		if err != nil {
			return err
		}
		return r.compare(ctx, trial{situation: "A Go file edited", maxRounds: fewRounds},
			ours.building("devload", 0, func(ctx context.Context) *exec.Cmd {
				return ours.command(ctx, r.devload, "build", "--load")
			}),
			theirs.building("`ko build` to `kind.local`", importLag, func(ctx context.Context) *exec.Cmd {
				ko := theirs.command(ctx, "ko", "build",
					"--base-import-paths", "--tags=dev", "--sbom=none", "--insecure-registry", ".")
				ko.Env = append(ko.Env,
					"KO_DOCKER_REPO=kind.local", "KIND_CLUSTER_NAME="+r.lab.Cluster.Name, "KO_DEFAULTBASEIMAGE="+pushed)
				return ko
			}))
	}
}
