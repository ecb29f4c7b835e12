package engine

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/session/filesync"
	"github.com/moby/buildkit/session/secrets/secretsprovider"
	"github.com/moby/buildkit/session/sshforward/sshprovider"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/tonistiigi/fsutil"
	fstypes "github.com/tonistiigi/fsutil/types"
)

// Build is one Dockerfile build. Its paths are absolute, except in Flags and in a remote context.
type Build struct {
	Name       string
	Context    string // A folder or a URL.
	Dockerfile string
	Target     string
	Args       map[string]string
	Secrets    []Secret
	SSH        []SSHAgent
	Platforms  []ocispec.Platform // None means the engine's own.
	Log        io.Writer

	Contexts map[string]string // The named contexts.
	Flags    []Flag            // More flags of `docker build`.
	Dir      string            // Where the paths in Flags start.
	// ContextKey, if set, names BuildKit's copy of the contexts. With a new key, BuildKit reads every file.
	ContextKey string
	// PacksQuickly trades a tenth of the new layers' compression for speed. Only buildx can.
	PacksQuickly bool
}

// ReplacesFrontend reports whether the settings replace the Dockerfile's syntax or its context.
func (b Build) ReplacesFrontend() bool {
	return b.Args["BUILDKIT_SYNTAX"] != "" || b.Contexts["context"] != ""
}

// FirstFlag returns the first of the build's flags that has one of these names and is not turned off, if any.
func (b Build) FirstFlag(names ...string) string {
	for _, flag := range b.Flags {
		if slices.Contains(names, flag.Name) && flag.Value != "false" {
			return flag.Name
		}
	}
	return ""
}

// NewContextKey returns a key that no build has used.
func NewContextKey() string { return strings.ToLower(rand.Text()) }

// Secret is a file or an environment variable that RUN --mount=type=secret may read.
type Secret struct{ ID, File, Env string }

// SSHAgent is what RUN --mount=type=ssh may use: key files, an agent's socket,
// or with no paths the agent at SSH_AUTH_SOCK.
type SSHAgent struct {
	ID    string
	Paths []string
}

// Build runs a build on the engine's own BuildKit and returns the engine's ID of the image.
// BuildKit fetches files, secrets and credentials from this process as it needs them.
func (e *Engine) Build(ctx context.Context, request Build) (digest.Digest, error) {
	options, err := e.buildOptions(request)
	if err != nil {
		return "", err
	}
	ctx, cancel := e.supervised(ctx)
	defer cancel()
	services, err := e.newBuildSession(ctx, request)
	if err != nil {
		return "", err
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		_ = services.Run(ctx, e.dialBuildSession) // A session that fails shows as a failed build.
	})
	defer func() {
		cancel()
		_ = services.Close()
		serving.Wait()
	}()

	options.SessionID = services.ID()
	answer, err := e.api.ImageBuild(ctx, nil, options)
	if err != nil {
		return "", e.failure("start the build", err)
	}
	defer answer.Body.Close()
	return followBuild(ctx, answer.Body, request.Log)
}

func (e *Engine) dialBuildSession(ctx context.Context, protocol string, meta map[string][]string) (net.Conn, error) {
	return e.api.DialHijack(ctx, "/session", protocol, meta)
}

// newBuildSession returns the services that BuildKit calls back: files, registry logins, secrets and SSH agents.
func (e *Engine) newBuildSession(ctx context.Context, request Build) (*session.Session, error) {
	// With the same key as last time, BuildKit asks only for the files that changed.
	host, _ := os.Hostname()
	key := digest.FromString(host + "\x00" + request.Context + request.ContextKey)
	services, err := session.NewSession(ctx, key.Encoded())
	if err != nil {
		return nil, err
	}
	paths := map[string]string{"context": request.Context, "dockerfile": filepath.Dir(request.Dockerfile)}
	folders := filesync.StaticDirSource{}
	for role, path := range paths {
		files, err := ownedByRoot(path)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		folders[role] = files
	}
	services.Allow(filesync.NewFSSyncProvider(folders))
	services.Allow(e.credentials())

	var sources []secretsprovider.Source
	for _, secret := range request.Secrets {
		sources = append(sources, secretsprovider.Source{ID: secret.ID, FilePath: secret.File, Env: secret.Env})
	}
	secrets, err := secretsprovider.NewStore(sources)
	if err != nil {
		return nil, fmt.Errorf("offer the secrets: %w", err)
	}
	services.Allow(secretsprovider.NewSecretProvider(secrets))

	var agents []sshprovider.AgentConfig
	for _, agent := range request.SSH {
		agents = append(agents, sshprovider.AgentConfig{ID: agent.ID, Paths: agent.Paths})
	}
	forwarding, err := sshprovider.NewSSHAgentProvider(agents)
	if err != nil {
		return nil, fmt.Errorf("offer the SSH agent: %w", err)
	}
	services.Allow(forwarding)
	return services, nil
}

// ownedByRoot hides who owns the files, as `docker build` does, so that both share one cache.
func ownedByRoot(path string) (fsutil.FS, error) {
	files, err := fsutil.NewFS(path)
	if err != nil {
		return nil, err
	}
	return fsutil.NewFilterFS(files, &fsutil.FilterOpt{Map: func(_ string, stat *fstypes.Stat) fsutil.MapResult {
		stat.Uid, stat.Gid = 0, 0
		return fsutil.MapResultKeep
	}})
}
