package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

const (
	stockRepository = "kindest/node"
	kindModule      = "sigs.k8s.io/kind@v0.33.0"

	threeNodes = `kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes: [{role: control-plane}, {role: worker}, {role: worker}]
`
)

// localNodeImage returns the newest stock node image in the user's Docker, or
// nothing. It gives the ID, because kind pulls by digest and leaves no tag.
func localNodeImage(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	ids, err := process.Output(exec.CommandContext(ctx, "docker", "image", "ls", "--all", "--quiet", stockRepository))
	newest, _, _ := strings.Cut(ids, "\n")
	return newest, err
}

// onDocker runs the tour in the user's own engine. Without a nodeImage, kind pulls its default.
func (d demo) onDocker(ctx context.Context, nodeImage string) (err error) {
	dir, err := os.MkdirTemp("", "devload-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	program, err := findKind(ctx, dir)
	if err != nil {
		return err
	}
	target := cluster{name: filepath.Base(dir), kubeconfig: filepath.Join(dir, "kubeconfig")}
	kind := func(ctx context.Context, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, program, append(args, "--name", target.name, "--kubeconfig", target.kubeconfig)...)
		cmd.Env = append(os.Environ(), "KIND_EXPERIMENTAL_PROVIDER=docker")
		return cmd
	}

	d.say("Starting the throwaway kind cluster %s in your Docker.", target.name)
	cleanup := context.WithoutCancel(ctx)
	defer func() {
		err = errors.Join(err, process.Run(kind(cleanup, "delete", "cluster")), removeDemoImage(cleanup))
	}()
	err = d.compileWhile(ctx, func(ctx context.Context) error {
		create := kind(ctx, "create", "cluster", "--config=-", "--wait=3m", "--image="+nodeImage)
		create.Stdin = strings.NewReader(threeNodes)
		return process.Run(create)
	})
	if err != nil {
		return err
	}
	return d.tour(ctx, target, dir)
}

// findKind prefers the user's kind, which suits their node image. Else it compiles one into dir.
func findKind(ctx context.Context, dir string) (string, error) {
	if program, err := exec.LookPath("kind"); err == nil {
		return program, nil
	}
	install := exec.CommandContext(ctx, "go", "install", kindModule)
	install.Env = append(os.Environ(), "GOBIN="+dir)
	return filepath.Join(dir, "kind"), process.Run(install)
}

func removeDemoImage(ctx context.Context) error {
	// With --force, it is no error that the tour ended before its first build.
	return process.Run(exec.CommandContext(ctx, "docker", "image", "rm", "--force", demoImage))
}
