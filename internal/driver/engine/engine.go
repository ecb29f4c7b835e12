// Package engine talks to a container engine: through the Docker Engine API, or where there is none, through nerdctl.
package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/configfile"
	"github.com/moby/moby/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
)

// pingTimeout leaves time for ssh:// and for Docker Desktop to wake its VM.
const pingTimeout = 20 * time.Second

// Engine is a connection to the engine that the docker command would use.
type Engine struct {
	api      *client.Client
	host     string
	settings *configfile.ConfigFile
	stop     func() // Ends the service that was started for this connection, if any.
	// foundByPodman is true if the address came from podman, so the docker command would not use this engine.
	foundByPodman bool

	contentMu sync.Mutex
	content   *Content
}

// Connect finds the engine by Docker's rules: DOCKER_HOST, DOCKER_CONTEXT, the current context, the default socket.
// On a machine with no Docker it takes podman. It agrees on an API version with the engine.
func Connect(ctx context.Context) (*Engine, error) { return ConnectTo(ctx, "") }

// ConnectTo is Connect for an engine's address or a Docker context's name. Empty means the user's own engine.
func ConnectTo(ctx context.Context, choice string) (*Engine, error) {
	if choice != "" {
		return connectDocker(ctx, choice)
	}
	chosen, err := chosenKind()
	if err != nil {
		return nil, err
	}
	if chosen == podmanKind {
		return connectPodman(ctx)
	}
	docker, err := connectDocker(ctx, "")
	if err == nil || chosen == dockerKind {
		return docker, err
	}
	// A Docker that is only stopped is not replaced by podman, which may hold an older image of the same name.
	if !isDefaultSocketMissing(err) || installedClient() != noDockerClient {
		return nil, err
	}
	podman, podmanErr := connectPodman(ctx)
	if errors.Is(podmanErr, errNoPodman) {
		return nil, err
	}
	return podman, podmanErr
}

func connectDocker(ctx context.Context, choice string) (*Engine, error) {
	settings := config.LoadDefaultConfigFile(io.Discard)
	host, options, err := endpoint(settings, choice)
	if err != nil {
		return nil, problem.Config.Default(err)
	}
	docker := &Engine{host: host, settings: settings, stop: func() {}}
	if err := docker.dial(ctx, options...); err != nil {
		return nil, err
	}
	return docker, nil
}

// dial makes the client and proves that the engine answers. If it fails, it leaves nothing to close.
func (e *Engine) dial(ctx context.Context, options ...client.Opt) error {
	api, err := client.New(append(options, client.WithHTTPHeaders(e.settings.HTTPHeaders))...)
	if err != nil {
		e.stop()
		return problem.Config.Errorf("%w", unusableHost(e.host, err))
	}
	e.api = api
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if _, err := api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true}); err != nil {
		e.Close()
		return pingError{error: e.unreachable(err), host: e.host, cause: err}
	}
	return nil
}

// pingError is an engine that did not answer its first request.
type pingError struct {
	error
	host  string
	cause error
}

func (p pingError) Unwrap() error { return p.error }

// Close releases the connection.
func (e *Engine) Close() {
	e.content.close()
	_ = e.api.Close()
	e.stop()
}

// IsReplaced reports whether the docker command has come to use another engine, as after `docker context use`.
func (e *Engine) IsReplaced() bool {
	if e.foundByPodman {
		return false
	}
	chosen, err := chooseEndpoint(config.LoadDefaultConfigFile(io.Discard), "")
	return err != nil || chosen.Host != e.host
}

// Host is the engine's address, as DOCKER_HOST would spell it.
func (e *Engine) Host() string { return e.host }

// OnThisMachine reports whether the engine listens on a local socket. It may
// still run in a virtual machine behind that socket.
func (e *Engine) OnThisMachine() bool {
	return strings.HasPrefix(e.host, "unix://") || strings.HasPrefix(e.host, "npipe://")
}

// Platform is what the engine's containers run on.
func (e *Engine) Platform(ctx context.Context) (ocispec.Platform, error) {
	ctx, done := e.supervised(ctx)
	defer done()
	version, err := e.api.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return ocispec.Platform{}, e.failure("ask for the engine's version", err)
	}
	return ocispec.Platform{OS: version.Os, Architecture: version.Arch}, nil
}

// failure wraps the error of a request. An engine that is gone gets a different code from one that refused.
func (e *Engine) failure(step string, err error) error {
	if client.IsErrConnectionFailed(err) && problem.CodeOf(err) == problem.Failed {
		return e.unreachable(err)
	}
	return fmt.Errorf("%s: %w", step, err)
}

func (e *Engine) unreachable(err error) error {
	if e.foundByPodman {
		return problem.EngineUnreachable.Errorf("cannot reach podman at %s: %s; check `podman info`",
			e.host, err.Error())
	}
	cause, fix := diagnose(e.host, err)
	return problem.EngineUnreachable.Errorf("cannot reach the Docker engine at %s: %s; %s", e.host, cause, fix)
}

// diagnose says in plain words why a Docker engine did not answer, and what to do about it.
func diagnose(host string, err error) (cause, fix string) {
	const (
		daemonHint = "Is the docker daemon running?"
		start      = "start Docker, or point DOCKER_HOST or `docker context use` at an engine that runs"
		checkSSH   = "check that `ssh` logs in there without a prompt, and that `docker version` then works"
		joinGroup  = "join the group that owns its socket (usually `sudo usermod -aG docker $USER`), then log in again"
	)
	message := err.Error()
	_, sshStderr, _ := strings.Cut(message, "stderr=")
	switch {
	case strings.HasPrefix(host, "ssh://") && sshStderr != "" && !strings.Contains(sshStderr, daemonHint):
		return strings.TrimRight(sshStderr, ".\r\n"), checkSSH
	case errors.Is(err, fs.ErrPermission), strings.Contains(message, "permission denied"):
		return "permission denied", joinGroup
	case errors.Is(err, fs.ErrNotExist):
		return "its socket does not exist", start
	case errors.Is(err, context.DeadlineExceeded):
		return "it does not answer", start
	case strings.Contains(message, daemonHint):
		return "nothing listens there", start
	}
	return message, start
}
