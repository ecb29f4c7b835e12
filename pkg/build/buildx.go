package build

import (
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/docker/cli/cli/config"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/event"
)

// runFittingBuildx switches to the engine's own builder if the build reads an image from the engine. A builder in
// a container cannot see that image: it would fail, or take a published image of the same name.
func runFittingBuildx(
	ctx context.Context, docker *engine.Engine, build engine.Build, request Request,
) (digest.Digest, error) {
	inOwnBuilder := func() (digest.Digest, error) {
		chosen := cmp.Or(namedBuilder(build), selectedBuilder(), docker.OwnBuilder())
		if chosen != docker.OwnBuilder() {
			event.WarnOncef(ctx, "%s is built by the engine's own builder, "+
				"since the builder %s cannot see its base in the engine", request.Name, chosen)
		}
		build.Flags = append(slices.Clone(build.Flags), engine.Flag{Name: "builder", Value: docker.OwnBuilder()})
		return runBuildx(ctx, docker, build)
	}
	if len(request.Built) > 0 {
		return inOwnBuilder()
	}
	readsEngine := slices.ContainsFunc(imagesReadBy(build), func(name string) bool {
		_, err := docker.Image(ctx, name)
		return err == nil
	})
	if readsEngine && namedBuilder(build) == "" && isNative(ctx, docker, build.Platforms) {
		return inOwnBuilder()
	}
	id, err := runBuildx(ctx, docker, build)
	if readsEngine && err != nil && strings.Contains(err.Error(), "failed to resolve source metadata") {
		return inOwnBuilder()
	}
	return id, err
}

// namedBuilder returns the builder that the user asks for in this very build, if any.
func namedBuilder(build engine.Build) string {
	return cmp.Or(flagValue(build.Flags, "builder"), os.Getenv("BUILDX_BUILDER"))
}

// selectedBuilder returns the builder that `docker buildx use` chose, if any.
// Asking buildx would take longer than a cached build.
func selectedBuilder() string {
	var current struct{ Name string }
	data, _ := os.ReadFile(filepath.Join(buildxFolder(), "current")) // No file means none.
	_ = json.Unmarshal(data, &current)
	return current.Name
}

func buildxFolder() string {
	return cmp.Or(os.Getenv("BUILDX_CONFIG"), filepath.Join(config.Dir(), "buildx"))
}

// hasBuildxBuilt reports whether buildx has left the notes that it keeps of this user's builds.
func hasBuildxBuilt() bool { return exists(filepath.Join(buildxFolder(), "refs")) }

// isNative reports whether a build needs no emulator, which another builder may have been selected for.
func isNative(ctx context.Context, docker *engine.Engine, wanted []ocispec.Platform) bool {
	own, err := docker.Platform(ctx)
	isForeign := func(platform ocispec.Platform) bool { return platform.Architecture != own.Architecture }
	return err == nil && !slices.ContainsFunc(wanted, isForeign)
}

// runBuildx uses the user's own program, so that their builder, cache and credentials apply.
func runBuildx(ctx context.Context, docker *engine.Engine, request engine.Build) (digest.Digest, error) {
	folder, err := buildtool.TemporaryFolder()
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	metadata := filepath.Join(folder, "metadata.json")
	// Provenance holds the time of the build, which would give each build a new ID in the engine.
	args := []string{"buildx", "build", "--provenance=false", "--progress=plain", "--metadata-file=" + metadata}
	if request.PacksQuickly {
		// It stays gzip, since BuildKit gives this very blob to any later build of the layer, which may be pushed.
		args = append(args, "--output=type=docker,compression-level=1")
	} else {
		args = append(args, "--load")
	}
	variables, err := prepareBuildx(ctx, folder, &request)
	if err != nil {
		return "", err
	}
	args = append(args, buildArguments(request)...)
	cmd := buildtool.Command(ctx, "docker", args...)
	cmd.Dir = request.Dir
	cmd.Env = append(os.Environ(), variables...)
	if err := buildtool.Run(cmd, request.Log); err != nil {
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
	if built.Manifest == "" && built.Config == "" {
		return "", errors.New("buildx made no image; check its flags")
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

// buildArguments returns the arguments that buildx, podman and nerdctl share.
func buildArguments(request engine.Build) []string {
	var args []string
	if request.Name != "" {
		args = append(args, "--tag="+request.Name)
	}
	if request.Dockerfile != "" {
		args = append(args, "--file="+request.Dockerfile)
	}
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
	for _, name := range slices.Sorted(maps.Keys(request.Contexts)) {
		args = append(args, "--build-context="+name+"="+request.Contexts[name])
	}
	for _, flag := range request.Flags {
		args = append(args, flag.String())
	}
	return append(args, "--", request.Context)
}

func csvLine(fields ...string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // A strings.Builder cannot fail.
	return strings.TrimSuffix(line.String(), "\n")
}
