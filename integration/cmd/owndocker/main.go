// Command owndocker runs the integration tests that need only an engine and a
// kind cluster on the user's own Docker. `make own-docker` starts it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/stock"
)

const usage = `usage:
  owndocker check                say why the tests cannot run on your Docker, if so
  owndocker run DEVLOAD CMD...   run CMD on a throwaway kind cluster, with DEVLOAD as the program under test`

const (
	// configVariable names a file that replaces twoNodes, and so can choose the node image.
	configVariable = "DEVLOAD_TEST_KIND_CONFIG"

	twoNodes = `kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes: [{role: control-plane}, {role: worker}]
`

	// The package lab has these two as well, but compiles only on Linux.
	baseImage      = "busybox:1.37"
	binaryVariable = "DEVLOAD_BIN"
)

func main() {
	progress := log.New(os.Stderr, "owndocker: ", 0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// With this, a write to a pipe whose reader was killed is an error, and clean-up goes on.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	err := run(ctx, os.Args[1:], progress)
	stop()
	if err != nil {
		progress.Print(err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, progress *log.Logger) error {
	switch {
	case len(args) == 1 && args[0] == "check":
		return check(ctx)
	case len(args) > 2 && args[0] == "run":
		return runOnCluster(ctx, args[1], args[2:], progress)
	}
	return errors.New(usage)
}

func check(ctx context.Context) error {
	// Elsewhere devload ignores XDG_CACHE_HOME and XDG_CONFIG_HOME, so the tests would write to the user's own files.
	if runtime.GOOS != "linux" {
		return errors.New("the tests need Linux")
	}
	if _, err := stock.LocalNodeImage(ctx); err != nil {
		return fmt.Errorf("no Docker answers: %w", err)
	}
	return nil
}

func runOnCluster(ctx context.Context, devload string, command []string, progress *log.Logger) (err error) {
	devload, err = filepath.Abs(devload)
	if err != nil {
		return err
	}
	if err := pullBaseImage(ctx); err != nil {
		return err
	}
	cluster, err := stock.Prepare(ctx, "devload-test-")
	if err != nil {
		return err
	}
	defer func() {
		progress.Printf("removing the cluster %s and the tests' images", cluster.Name)
		err = errors.Join(err, cluster.RemoveImages(ctx), cluster.Remove(ctx))
	}()
	progress.Printf("starting the throwaway kind cluster %s in your Docker", cluster.Name)
	if err := create(ctx, cluster); err != nil {
		return err
	}
	if err := provideKubectl(ctx, cluster); err != nil {
		return err
	}
	tests := exec.CommandContext(ctx, command[0], command[1:]...)
	tests.Env = environment(cluster, devload)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.Cancel = func() error { return tests.Process.Signal(syscall.SIGTERM) }
	tests.WaitDelay = 10 * time.Second
	if err := tests.Run(); err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(command[0]), err)
	}
	return nil
}

// pullBaseImage leaves the user's image of that name alone, which a pull could replace.
func pullBaseImage(ctx context.Context) error {
	if process.Run(exec.CommandContext(ctx, "docker", "image", "inspect", baseImage)) == nil {
		return nil
	}
	return process.Run(exec.CommandContext(ctx, "docker", "pull", baseImage))
}

func create(ctx context.Context, cluster *stock.Cluster) error {
	if file := os.Getenv(configVariable); file != "" {
		config, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("read %s: %w", configVariable, err)
		}
		return cluster.Create(ctx, string(config), "")
	}
	nodeImage, err := stock.LocalNodeImage(ctx)
	if err != nil {
		return err
	}
	return cluster.Create(ctx, twoNodes, nodeImage)
}

// provideKubectl copies the control plane's own into the cluster's folder. Its version suits the
// cluster, and the user needs none.
func provideKubectl(ctx context.Context, cluster *stock.Cluster) error {
	node := cluster.Name + "-control-plane"
	path, err := process.Output(exec.CommandContext(ctx, "docker", "exec", node, "sh", "-c", "command -v kubectl"))
	if err != nil {
		return err
	}
	target := filepath.Join(cluster.Dir, "kubectl")
	return process.Run(exec.CommandContext(ctx, "docker", "cp", "--follow-link", node+":"+path, target))
}

// environment is this process's, less what could lead devload to a cluster of the user's, as DEVLOAD_CLUSTER does.
func environment(cluster *stock.Cluster, devload string) []string {
	env := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		family, _, _ := strings.Cut(setting, "_")
		return family == "DEVLOAD" || family == "KIND" || family == "KUBERNETES"
	})
	return append(env,
		stock.DirVariable+"="+cluster.Dir,
		binaryVariable+"="+devload,
		"KUBECONFIG="+cluster.Kubeconfig,
		"TMPDIR="+cluster.Dir, // An interrupted test does not remove its own folders.
		"KUBECACHEDIR="+filepath.Join(cluster.Dir, "kubectl-cache"),
		"PATH="+cluster.Dir+string(os.PathListSeparator)+os.Getenv("PATH"),
	)
}
