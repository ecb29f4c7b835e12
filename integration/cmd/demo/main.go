// Command demo shows devload at work on a throwaway kind cluster. `make demo`
// builds it and bin/lab, and starts it at the root of the checkout.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/devload/devload/integration/lab/process"
	"github.com/devload/devload/integration/stock"
)

// Paths in the checkout.
const (
	devloadProgram = "bin/devload"
	labProgram     = "bin/lab"
	exampleDir     = "examples/hello"
)

const labFlavour = "prebuilt" // The other one takes minutes longer to compile.

func main() {
	inLab := flag.Bool("in-lab", false, "use the cluster of the lab that this process runs in")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	d := demo{stdout: os.Stdout, stderr: os.Stderr}
	run := d.run
	if *inLab {
		run = d.insideLab
	}
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	stdout, stderr io.Writer
}

// run chooses where the cluster comes from. It pulls the node image only as a last resort.
func (d demo) run(ctx context.Context) error {
	nodeImage, noDocker := stock.LocalNodeImage(ctx)
	if nodeImage != "" {
		return d.onDocker(ctx, nodeImage)
	}
	noLab := process.Run(exec.CommandContext(ctx, labProgram, "check"))
	switch {
	case noLab == nil:
		return d.onLab(ctx)
	case noDocker == nil:
		return d.onDocker(ctx, "")
	}
	return fmt.Errorf("found neither a running Docker nor a machine that can host the lab; start Docker\n%w",
		errors.Join(noDocker, noLab))
}

func (d demo) onLab(ctx context.Context) error {
	d.say("No Docker with kind's node image here, so the cluster runs in the lab. A first run takes a few minutes.")
	err := d.compileWhile(ctx, func(ctx context.Context) error {
		return d.attach(exec.CommandContext(ctx, labProgram, "fetch", "-flavour", labFlavour))
	})
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return d.attach(exec.CommandContext(ctx, labProgram, "run", "-fresh", "-flavour", labFlavour, self, "-in-lab"))
}

func (d demo) insideLab(ctx context.Context) error {
	dir := os.Getenv("DEVLOAD_LAB")
	if dir == "" {
		return errors.New("-in-lab works only inside the lab; use `make demo`")
	}
	return d.tour(ctx, cluster{name: "lab", kubeconfig: os.Getenv("KUBECONFIG")}, dir)
}

// compileWhile compiles devload beside other slow work.
func (d demo) compileWhile(ctx context.Context, work func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return process.Run(exec.CommandContext(ctx, "go", "build", "-o", devloadProgram, "./cmd/devload"))
	})
	group.Go(func() error { return work(ctx) })
	return group.Wait()
}

func (d demo) say(format string, args ...any) {
	fmt.Fprintf(d.stdout, "\n# "+format+"\n", args...)
}

// attach runs cmd on the demo's streams. Cancelled, it gets time to clean up.
func (d demo) attach(cmd *exec.Cmd) error {
	cmd.Stdout, cmd.Stderr = d.stdout, d.stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Minute
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", commandLine(cmd), err)
	}
	return nil
}

func commandLine(cmd *exec.Cmd) string {
	return strings.Join(append([]string{filepath.Base(cmd.Args[0])}, cmd.Args[1:]...), " ")
}
