package engine

import (
	"context"
	"os"
	"strings"

	"github.com/moby/moby/client"
)

// MayReachLoopback is false for an engine that cannot connect to this machine's loopback: one on another machine, or
// in a virtual one. Trying costs seconds there, since podman retries a refused push three times, a second apart.
func (e *Engine) MayReachLoopback(ctx context.Context) bool {
	// Only Linux has this file. On other systems, an engine for Linux containers is always in a virtual machine.
	ownKernel, err := os.ReadFile("/proc/sys/kernel/osrelease")
	if err != nil || !e.OnThisMachine() {
		return false
	}
	ctx, done := e.supervised(ctx)
	defer done()
	version, err := e.api.ServerVersion(ctx, client.ServerVersionOptions{})
	// Under WSL, Docker Desktop shares the kernel, and still has a network of its own.
	if err != nil || strings.HasPrefix(version.Platform.Name, "Docker Desktop") {
		return false
	}
	for _, component := range version.Components {
		if kernel := component.Details["KernelVersion"]; kernel != "" {
			return kernel == strings.TrimSpace(string(ownKernel))
		}
	}
	return true
}
