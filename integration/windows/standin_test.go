//go:build wine

package windows

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/devload/devload/integration/lab/process"
)

// standInFolder holds one stand-in alone, so that a test has only those on PATH that it asks for.
func standInFolder(name string) string { return `C:\Program Files\` + name }

// installStandIn compiles standin/NAME for Windows, and returns the Windows path of NAME.exe.
func installStandIn(ctx context.Context, name string) (string, error) {
	program := standInFolder(name) + `\` + name + ".exe"
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", machine.Path(program), "./standin/"+name)
	build.Env = append(os.Environ(), "GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0")
	return program, process.Run(build)
}

// startStandIn returns once the stand-in has printed its first line. It runs until stop is called.
func startStandIn(ctx context.Context, name string, args ...string) (stop func(), err error) {
	program, err := installStandIn(ctx, name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	cmd := machine.Command(ctx, `C:\`, program, args...)
	cmd.Stderr = os.Stderr
	stop = func() {
		cancel()
		_ = cmd.Wait() // It reports the kill.
	}
	if err := awaitFirstLine(cmd); err != nil {
		stop()
		return nil, fmt.Errorf("start %s %s: %w", name, strings.Join(args, " "), err)
	}
	return stop, nil
}

func awaitFirstLine(cmd *exec.Cmd) error {
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	_, err = bufio.NewReader(stdout).ReadString('\n')
	return err
}
