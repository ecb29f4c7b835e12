package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/docker/cli/cli/config"
	"github.com/moby/moby/api/types/system"
	"github.com/moby/moby/client"

	"github.com/devload/devload/internal/base/problem"
)

// serviceIdleSeconds is when a podman service that a killed run has left ends by itself.
// It must outlast a long build, during which the service gets no request.
const serviceIdleSeconds = "3600"

// errNoPodman means that podman is not installed, or has no machine where it needs one.
var errNoPodman = errors.New("podman is not set up here")

func connectPodman(ctx context.Context) (*Engine, error) {
	address, stop, err := podmanAddress(ctx, runtime.GOOS)
	if err != nil {
		return nil, problem.EngineUnreachable.Default(err)
	}
	settings := config.LoadDefaultConfigFile(io.Discard)
	podman := &Engine{host: address, settings: settings, stop: stop, foundByPodman: true}
	if err := podman.dial(ctx, client.WithHost(address)); err != nil {
		return nil, err
	}
	return podman, nil
}

// podmanAddress finds podman's service on that operating system. Where it has to start one, that runs until stop.
func podmanAddress(ctx context.Context, system string) (address string, stop func(), err error) {
	stop = func() {}
	if chosen := os.Getenv("CONTAINER_HOST"); strings.HasPrefix(chosen, "unix://") {
		return chosen, stop, nil
	}
	socket := "/run/podman/podman.sock"
	if os.Geteuid() != 0 {
		socket = filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "podman", "podman.sock")
	}
	switch {
	case system == "linux" && filepath.IsAbs(socket) && isVisible(socket):
		return "unix://" + socket, stop, nil
	case !isInstalled("podman"):
		return "", nil, fmt.Errorf("%w: it is not on PATH; install it", errNoPodman)
	case system == "linux":
		return startPodman(ctx)
	}
	address, err = machineAddress(ctx)
	return address, stop, err
}

// startPodman runs podman's service on a socket of its own, until stop.
func startPodman(ctx context.Context) (address string, stop func(), err error) {
	folder, err := os.MkdirTemp("", "devload-*")
	if err != nil {
		return "", nil, err
	}
	socket := filepath.Join(folder, "s") // The path of a socket has to be short.
	address = "unix://" + socket
	lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
	service := exec.CommandContext(lifetime, "podman", "system", "service", "--time="+serviceIdleSeconds, address)
	var stderr bytes.Buffer
	service.Stderr = &stderr
	service.WaitDelay = time.Second
	service.Cancel = func() error { return service.Process.Signal(os.Interrupt) }
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := service.Run(); err != nil {
			fmt.Fprint(&stderr, err)
		}
	}()
	stop = func() {
		end()
		<-ended
		_ = os.RemoveAll(folder)
	}
	listening := awaitSocket(ctx, socket, ended)
	if !listening {
		stop()
		return "", nil, problem.EngineUnreachable.Errorf(
			"there is no Docker, and podman's service does not start: %s; check `podman info`",
			strings.TrimSpace(stderr.String()))
	}
	return address, stop, nil
}

// awaitSocket reports whether the socket took a connection in time, and before its service ended.
func awaitSocket(ctx context.Context, socket string, serviceEnded <-chan struct{}) bool {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	var dialer net.Dialer
	for {
		if connection, err := dialer.DialContext(ctx, "unix", socket); err == nil {
			_ = connection.Close()
			return true
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-serviceEnded:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// IsPodman reports whether the engine is podman, which has no BuildKit.
func (e *Engine) IsPodman(ctx context.Context) bool {
	ctx, done := e.supervised(ctx)
	defer done()
	version, err := e.api.ServerVersion(ctx, client.ServerVersionOptions{})
	isPodman := func(component system.ComponentVersion) bool { return strings.HasPrefix(component.Name, "Podman") }
	return err == nil && slices.ContainsFunc(version.Components, isPodman)
}

// FoundByPodman reports whether podman gave the engine's address. The docker command then uses another engine, if any.
func (e *Engine) FoundByPodman() bool { return e.foundByPodman }
