//go:build linux

package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

const registryConfig = `version: 0.1
log: {level: error, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %q}}
http: {addr: %q, relativeurls: true}
`

// StartRegistry runs CNCF Distribution with its data in dir, and returns once it listens at the address.
// The variables in env override its settings.
func StartRegistry(ctx context.Context, dir, address string, env ...string) (stop func(), err error) {
	config := filepath.Join(dir, "registry.yaml")
	settings := fmt.Appendf(nil, registryConfig, filepath.Join(dir, "registry"), address)
	if err := os.WriteFile(config, settings, 0o644); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		server := exec.CommandContext(ctx, "docker-registry", "serve", config)
		server.Env = append(os.Environ(), env...)
		cancel(process.Run(server))
	}()
	stop = func() {
		cancel(nil)
		<-ended
	}
	err = process.Retry(ctx, 90*time.Second, func() error {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	if err != nil {
		stop()
		return nil, fmt.Errorf("start the registry: %w", err)
	}
	return stop, nil
}

// Gateway returns the address at which a container of the engine reaches the lab's own servers.
func (e *Engine) Gateway(ctx context.Context, container string) (string, error) {
	const format = "--format={{range .NetworkSettings.Networks}}{{.Gateway}}{{end}}"
	return process.Output(e.Docker(ctx, "inspect", format, container))
}
