package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/devload/devload/internal/problem"
)

// serviceIdle ends a podman service that a killed run has left. It outlasts a long build, which does not use the service.
const serviceIdle = "3600"

// podmanInstead returns podman's address on a machine that has no Docker, and otherwise nothing.
// Where podman has no socket, it starts podman's service until stop.
func podmanInstead(ctx context.Context, host string) (address string, stop func(), err error) {
	stop = func() {}
	if _, err := os.Stat(strings.TrimPrefix(host, "unix://")); runtime.GOOS != "linux" || host != client.DefaultDockerHost || !errors.Is(err, fs.ErrNotExist) {
		return "", stop, nil
	}
	// Where Docker is only stopped, podman's lack of the image would hide that.
	if docker, err := exec.LookPath("docker"); err == nil && !isPodmansWrapper(docker) {
		return "", stop, nil
	}
	if chosen := os.Getenv("CONTAINER_HOST"); strings.HasPrefix(chosen, "unix://") {
		return chosen, stop, nil
	}
	socket := "/run/podman/podman.sock"
	if os.Geteuid() != 0 {
		socket = filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "podman", "podman.sock")
	}
	if _, err := os.Stat(socket); err == nil && filepath.IsAbs(socket) {
		return "unix://" + socket, stop, nil
	}
	if _, err := exec.LookPath("podman"); err == nil {
		return startPodman(ctx)
	}
	return "", stop, nil
}

func isPodmansWrapper(path string) bool {
	const longestScript = 4 << 10
	if info, err := os.Stat(path); err != nil || info.Size() > longestScript {
		target, _ := filepath.EvalSymlinks(path)
		return filepath.Base(target) == "podman"
	}
	script, _ := os.ReadFile(path)
	return bytes.Contains(script, []byte("podman"))
}

func startPodman(ctx context.Context) (address string, stop func(), err error) {
	folder, err := os.MkdirTemp("", "devload-*")
	if err != nil {
		return "", nil, err
	}
	socket := filepath.Join(folder, "s")
	lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
	service := exec.CommandContext(lifetime, "podman", "system", "service", "--time="+serviceIdle, "unix://"+socket)
	var said bytes.Buffer
	service.Stderr, service.WaitDelay = &said, time.Second
	service.Cancel = func() error { return service.Process.Signal(os.Interrupt) }
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := service.Run(); err != nil {
			fmt.Fprint(&said, err)
		}
	}()
	stop = func() {
		end()
		<-ended
		_ = os.RemoveAll(folder)
	}
	starting, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	for {
		if connection, err := new(net.Dialer).DialContext(starting, "unix", socket); err == nil {
			_ = connection.Close()
			return "unix://" + socket, stop, nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-ended:
		case <-starting.Done():
		}
		stop()
		return "", nil, problem.EngineUnreachable.Errorf("there is no Docker, and podman's service does not start: %s; check `podman info`", strings.TrimSpace(said.String()))
	}
}

// IsPodman reports whether the engine is podman, which has no BuildKit.
func (e *Engine) IsPodman(ctx context.Context) bool {
	ctx, done := e.supervised(ctx)
	defer done()
	version, err := e.api.ServerVersion(ctx, client.ServerVersionOptions{})
	return err == nil && slices.ContainsFunc(version.Components, func(c system.ComponentVersion) bool { return strings.HasPrefix(c.Name, "Podman") })
}
