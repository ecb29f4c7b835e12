//go:build linux

package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/devload/devload/integration/lab/internal/sandbox"
	"github.com/devload/devload/integration/lab/process"
)

// StageCommand is the first argument with which [Host.Start] runs the program again.
const StageCommand = "stage"

const (
	keepStage = "keep"
	bootStage = "boot"
)

// RunStage does a part of [Host.Start] that needs a process of its own. It
// takes the arguments after [StageCommand].
func RunStage(ctx context.Context, args []string) error {
	switch {
	case len(args) == 2 && args[0] == keepStage:
		return sandbox.Keep(ctx, args[1])
	case len(args) == 1 && args[0] == bootStage:
		lab, err := Current()
		if err != nil {
			return err
		}
		return lab.boot(ctx)
	}
	return fmt.Errorf("unknown stage %q", args)
}

// boot fills the empty namespaces. The engine it leaves behind passes to their init.
func (l *Lab) boot(ctx context.Context) error {
	for _, program := range l.Parts.Programs {
		if err := link(program, programsDir); err != nil {
			return err
		}
	}
	if err := installBuildx(dockerConfigDir); err != nil {
		return err
	}
	engine, err := l.startEngine(ctx, engineRoleMain, EngineOptions{})
	if err != nil {
		return err
	}
	for _, archive := range []string{l.Parts.NodeImage, l.Parts.RegistryImage} {
		if err := process.Run(engine.Docker(ctx, "load", "--input", archive)); err != nil {
			return err
		}
	}
	return l.Cluster.create(ctx, l.Parts)
}

// installBuildx makes `docker buildx` work with a Docker configuration folder.
func installBuildx(dockerConfig string) error {
	return link(filepath.Join(programsDir, "docker-buildx"), filepath.Join(dockerConfig, "cli-plugins"))
}

func link(program, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Symlink(program, filepath.Join(dir, filepath.Base(program)))
}
