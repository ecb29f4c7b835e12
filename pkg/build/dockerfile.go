package build

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/engine"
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

// dockerBuilder finds the engine and buildx once for all targets.
type dockerBuilder struct {
	engine    func() (engine.Local, error)
	hasBuildx func() bool
	close     func()
}

func newDockerBuilder(ctx context.Context) *dockerBuilder {
	b := &dockerBuilder{hasBuildx: sync.OnceValue(func() bool { return hasBuildx(ctx) }), close: func() {}}
	b.engine = sync.OnceValues(func() (engine.Local, error) {
		docker, err := engine.ConnectLocal(ctx)
		if err == nil {
			b.close = docker.Close
		}
		return docker, err
	})
	return b
}

// build returns the engine's ID of the image.
func (b *dockerBuilder) build(ctx context.Context, target Target, options Options, log io.Writer) (string, error) {
	request, err := target.Dockerfile.request(target.Name, options)
	if err != nil {
		return "", err
	}
	request.Log = log
	local, err := b.engine()
	if err != nil {
		return "", err
	}
	var id digest.Digest
	switch local := local.(type) {
	case *engine.Engine:
		id, err = b.buildInEngine(ctx, local, request, options)
	case *engine.Nerdctl:
		id, err = runNerdctl(ctx, local, request)
	}
	if err != nil {
		return "", fmt.Errorf("build %s: %w", target.Name, err)
	}
	return id.String(), nil
}

func (b *dockerBuilder) buildInEngine(
	ctx context.Context, docker *engine.Engine, request engine.Build, options Options,
) (id digest.Digest, err error) {
	switch {
	case !docker.FoundByPodman() && b.hasBuildx():
		id, err = runBuildx(ctx, docker, request, options)
	case docker.IsPodman(ctx):
		id, err = runPodman(ctx, request)
	default:
		id, err = docker.Build(ctx, request)
	}
	if err != nil && len(request.Platforms) > 1 && (strings.Contains(err.Error(), "manifest lists") || strings.Contains(strings.ToLower(err.Error()), "multi")) {
		err = fmt.Errorf("%w; only Docker's containerd image store holds an image for several platforms, "+
			"so turn that on, or build for each with `devload build --load --platform OS/ARCH --nodes A,B`", err)
	}
	return id, err
}

func (d *Dockerfile) request(name string, options Options) (engine.Build, error) {
	folder, err := filepath.Abs(d.Context)
	if err != nil {
		return engine.Build{}, err
	}
	request := engine.Build{
		Name: name, Context: folder, Dockerfile: hostpath.Resolve(folder, cmp.Or(d.File, "Dockerfile")), Target: d.Target,
		Args: map[string]string{}, Platforms: options.Platforms,
	}
	for _, path := range []string{request.Context, request.Dockerfile} {
		if _, err := os.Stat(path); err != nil {
			return request, problem.Config.Errorf("cannot build %s: %w; check its context and file, which is relative to the context", name, err)
		}
	}
	maps.Copy(request.Args, d.Args)
	maps.Copy(request.Args, options.Args)
	for _, secret := range d.Secrets {
		if _, set := os.LookupEnv(secret.Env); secret.Env != "" && !set {
			return request, problem.Config.Errorf("cannot build %s: its secret %s comes from the variable %s, which is not set; export it", name, secret.ID, secret.Env)
		}
		request.Secrets = append(request.Secrets, engine.Secret(secret))
	}
	for _, agent := range d.SSH {
		request.SSH = append(request.SSH, engine.SSHAgent(agent))
	}
	return request, nil
}
