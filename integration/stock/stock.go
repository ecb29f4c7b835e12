// Package stock makes throwaway kind clusters in the user's own Docker, with stock kind and no lab.
package stock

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
	nodeRepository = "kindest/node"
	kindModule     = "sigs.k8s.io/kind@v0.33.0"
	kubeconfigFile = "kubeconfig"
)

// LocalNodeImage returns the newest stock node image in the user's Docker, or
// nothing. It gives the ID, because kind pulls by digest and leaves no tag.
func LocalNodeImage(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	ids, err := process.Output(exec.CommandContext(ctx, "docker", "image", "ls", "--all", "--quiet", nodeRepository))
	newest, _, _ := strings.Cut(ids, "\n")
	return newest, err
}

// Cluster is a kind cluster that the user's kubeconfig never learns of.
type Cluster struct {
	Name       string // Random, so that no cluster of the user's has it.
	Dir        string // A temporary folder that is removed with the cluster.
	Kubeconfig string

	kindProgram string
}

// Prepare chooses a name that starts with prefix, and finds kind. The caller must call Remove.
func Prepare(ctx context.Context, prefix string) (*Cluster, error) {
	dir, err := os.MkdirTemp("", prefix)
	if err != nil {
		return nil, err
	}
	program, err := findKind(ctx, dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	kubeconfig := filepath.Join(dir, kubeconfigFile)
	return &Cluster{Name: filepath.Base(dir), Dir: dir, Kubeconfig: kubeconfig, kindProgram: program}, nil
}

// Create starts the cluster from kind's configuration. With no nodeImage, that decides, or kind pulls its default.
func (c *Cluster) Create(ctx context.Context, config, nodeImage string) error {
	create := c.kind(ctx, "create", "cluster", "--config=-", "--wait=3m", "--image="+nodeImage)
	create.Stdin = strings.NewReader(config)
	return process.Run(create)
}

// Remove deletes whatever exists of the cluster, even if ctx is already cancelled.
func (c *Cluster) Remove(ctx context.Context) error {
	err := process.Run(c.kind(context.WithoutCancel(ctx), "delete", "cluster"))
	return errors.Join(err, os.RemoveAll(c.Dir))
}

func (c *Cluster) kind(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.kindProgram, append(args, "--name", c.Name, "--kubeconfig", c.Kubeconfig)...)
	cmd.Env = append(os.Environ(), "KIND_EXPERIMENTAL_PROVIDER=docker")
	return cmd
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
