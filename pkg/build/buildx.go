package build

import (
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/docker/cli/cli/config"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/cache"
	"github.com/devload/devload/internal/driver/engine"
)

func hasBuildx(ctx context.Context) bool {
	// podman's docker wrapper has a buildx too, without most of these flags.
	version, err := exec.CommandContext(ctx, "docker", "buildx", "version").Output()
	return err == nil && strings.Contains(string(version), "buildx")
}

// runBuildx uses the user's own program, so that their builder, cache and credentials apply.
func runBuildx(
	ctx context.Context, docker *engine.Engine, request engine.Build, options Options,
) (digest.Digest, error) {
	folder, err := temporaryFolder()
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	metadata := filepath.Join(folder, "metadata.json")
	// Provenance holds the time of the build, which would give each build a new ID in the engine.
	args := []string{"buildx", "build", "--load", "--provenance=false", "--progress=plain"}
	args = append(args, "--metadata-file="+metadata)
	args = append(args, buildArguments(request)...)
	cmd := command(ctx, "docker", args...)
	cmd.Env = append(os.Environ(), buildxWithoutHome(folder, options)...)
	if err := run(cmd, request.Log); err != nil {
		return "", err
	}
	return builtID(ctx, docker, metadata, request.Name)
}

// builtID finds the engine's ID of the image that buildx's metadata file describes.
func builtID(ctx context.Context, docker *engine.Engine, metadata, name string) (digest.Digest, error) {
	var built struct {
		Manifest string `json:"containerimage.digest"`
		Config   string `json:"containerimage.config.digest"`
	}
	data, err := os.ReadFile(metadata)
	if err == nil {
		err = json.Unmarshal(data, &built)
	}
	if err != nil {
		return "", fmt.Errorf("read buildx's result: %w", err)
	}
	// Which digest is the engine's ID depends on its store. The name comes last, since it can move.
	for _, reference := range []string{built.Manifest, built.Config} {
		if reference == "" {
			continue
		}
		if stored, err := docker.Image(ctx, reference); err == nil {
			return stored.ID, nil
		}
	}
	stored, err := docker.Image(ctx, name)
	return stored.ID, err
}

// buildxWithoutHome returns the variables that let buildx work in a temporary folder, if it cannot write to its own.
func buildxWithoutHome(temporary string, options Options) []string {
	state := cmp.Or(os.Getenv("BUILDX_CONFIG"), filepath.Join(config.Dir(), "buildx"))
	why := errors.New("there is no home folder")
	// With no home, Docker's folder is a relative one, which would land in the build's context.
	if filepath.IsAbs(state) || os.Getenv("BUILDX_CONFIG") != "" || os.Getenv(config.EnvOverrideConfigDir) != "" {
		why = cache.CheckWritable(state)
	}
	if why == nil {
		return nil
	}
	message := fmt.Sprintf("buildx's state is not kept, since its folder cannot be written: %s", why)
	// The copy holds the user's builders, and which of them is chosen.
	copied := filepath.Join(temporary, "buildx")
	if err := os.CopyFS(copied, os.DirFS(state)); errors.Is(err, fs.ErrPermission) {
		message += "; nor can all of it be read, so buildx may take its default builder"
	}
	options.warn(message)
	// To fetch a registry's tokens itself, buildx would keep a seed in Docker's folder.
	return []string{"BUILDX_CONFIG=" + copied, "BUILDKIT_NO_CLIENT_TOKEN=true"}
}

// buildArguments are those that buildx, podman and nerdctl share.
func buildArguments(request engine.Build) []string {
	args := []string{"--tag=" + request.Name, "--file=" + request.Dockerfile}
	if request.Target != "" {
		args = append(args, "--target="+request.Target)
	}
	for _, platform := range request.Platforms {
		args = append(args, "--platform="+platforms.Format(platform))
	}
	for _, key := range slices.Sorted(maps.Keys(request.Args)) {
		args = append(args, "--build-arg="+key+"="+request.Args[key])
	}
	for _, secret := range request.Secrets {
		source := "src=" + secret.File
		if secret.Env != "" {
			source = "env=" + secret.Env
		}
		args = append(args, "--secret="+csvLine("id="+secret.ID, source))
	}
	for _, agent := range request.SSH {
		args = append(args, strings.TrimSuffix("--ssh="+agent.ID+"="+strings.Join(agent.Paths, ","), "="))
	}
	return append(args, "--", request.Context)
}

func csvLine(fields ...string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // A strings.Builder cannot fail.
	return strings.TrimSuffix(line.String(), "\n")
}
