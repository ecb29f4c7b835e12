package build

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/clients"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/image"
)

// Dockerfile builds with BuildKit, into the engine.
type Dockerfile struct {
	Context string // Empty means the current folder.
	File    string // Relative to Context; empty means Dockerfile.
	Target  string
	Args    map[string]string
	Secrets []Secret
	SSH     []SSH
}

// Secret is a file or an environment variable for RUN --mount=type=secret.
type Secret struct{ ID, File, Env string }

// SSH is key files or an agent's socket for RUN --mount=type=ssh. No paths means SSH_AUTH_SOCK.
type SSH struct {
	ID    string
	Paths []string
}

// buildForEachPlatform is the advice for an engine that holds an image for only one platform.
const buildForEachPlatform = "build for each with its own Options.Platforms and Options.Nodes"

// Build returns a source whose From is the engine's ID of the image.
func (d *Dockerfile) Build(ctx context.Context, request Request) (image.Source, error) {
	build, err := d.engineBuild(request)
	if err != nil {
		return image.Source{}, setupError{err}
	}
	tools := request.tools
	if tools == nil {
		shared, release := clients.OrNew(request.Options.Clients, clients.Target{})
		defer release()
		tools = newDockerTools(ctx, shared)
	}
	local, err := tools.engine()
	if err != nil {
		return image.Source{}, setupError{err}
	}
	var id digest.Digest
	switch local := local.(type) {
	case *engine.Engine:
		id, err = tools.buildInEngine(ctx, local, build, request.Options)
	case *engine.Nerdctl:
		id, err = runNerdctl(ctx, local, build)
	}
	if err != nil {
		return image.Source{}, err
	}
	return image.Source{From: id.String()}, nil
}

// path is that of the Dockerfile itself, given the context's absolute path.
func (d *Dockerfile) path(folder string) string {
	return hostpath.Resolve(folder, cmp.Or(d.File, "Dockerfile"))
}

// engineBuild puts the settings in the engine's terms, and checks that what they name exists.
func (d *Dockerfile) engineBuild(request Request) (engine.Build, error) {
	folder, err := filepath.Abs(d.Context)
	if err != nil {
		return engine.Build{}, err
	}
	build := engine.Build{
		Name:       request.Name,
		Context:    folder,
		Dockerfile: d.path(folder),
		Target:     d.Target,
		Args:       map[string]string{},
		Platforms:  request.Options.Platforms,
		Log:        request.log(),
	}
	for _, path := range []string{build.Context, build.Dockerfile} {
		if _, err := os.Stat(path); err != nil {
			return engine.Build{}, problem.Config.Errorf(
				"cannot build %s: %w; check its context and file, which is relative to the context", request.Name, err)
		}
	}
	maps.Copy(build.Args, d.Args)
	maps.Copy(build.Args, request.Options.Args)
	for _, secret := range d.Secrets {
		_, isSet := os.LookupEnv(secret.Env)
		if secret.Env != "" && !isSet {
			return engine.Build{}, problem.Config.Errorf(
				"cannot build %s: its secret %s comes from the variable %s, which is not set; export it",
				request.Name, secret.ID, secret.Env)
		}
		build.Secrets = append(build.Secrets, engine.Secret(secret))
	}
	for _, agent := range d.SSH {
		build.SSH = append(build.SSH, engine.SSHAgent(agent))
	}
	return build, nil
}

// dockerTools looks for the engine and for buildx at most once, however many targets need them.
type dockerTools struct {
	engine    func() (engine.Local, error)
	hasBuildx func() bool
}

func newDockerTools(ctx context.Context, shared *clients.Clients) *dockerTools {
	return &dockerTools{
		engine:    sync.OnceValues(func() (engine.Local, error) { return shared.ImageEngine(ctx) }),
		hasBuildx: sync.OnceValue(func() bool { return hasBuildx(ctx) }),
	}
}

func (t *dockerTools) buildInEngine(
	ctx context.Context, docker *engine.Engine, build engine.Build, options Options,
) (id digest.Digest, err error) {
	switch {
	case !docker.FoundByPodman() && t.hasBuildx():
		id, err = runBuildx(ctx, docker, build, options)
	case docker.IsPodman(ctx):
		id, err = runPodman(ctx, build)
	default:
		id, err = docker.Build(ctx, build)
	}
	if err != nil && len(build.Platforms) > 1 && refusesSeveralPlatforms(err) {
		return "", fmt.Errorf("%w; only Docker's containerd image store holds an image for several platforms, "+
			"so turn that on, or %s", err, buildForEachPlatform)
	}
	return id, err
}

// refusesSeveralPlatforms goes by the words of the error, which has no code.
func refusesSeveralPlatforms(err error) bool {
	return strings.Contains(err.Error(), "manifest lists") || strings.Contains(strings.ToLower(err.Error()), "multi")
}
