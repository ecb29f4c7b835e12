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

// fakeFolder holds one fake alone, so that a test has only those on PATH that it asks for.
func fakeFolder(name string) string { return `C:\Program Files\` + name }

// installFake compiles fake/NAME for Windows, and returns the Windows path of NAME.exe.
func installFake(ctx context.Context, name string) (string, error) {
	program := fakeFolder(name) + `\` + name + ".exe"
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", machine.Path(program), "./fake/"+name)
	build.Env = append(os.Environ(), "GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0")
	return program, process.Run(build)
}

// startFake returns once the fake has printed its first line. It runs until stop is called.
func startFake(ctx context.Context, name string, args ...string) (stop func(), err error) {
	program, err := installFake(ctx, name)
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
