package build

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/engine"
)

func hasBuildx(ctx context.Context) bool {
	// podman's docker wrapper has a buildx too, without most of these flags.
	version, err := exec.CommandContext(ctx, "docker", "buildx", "version").Output()
	return err == nil && strings.Contains(string(version), "buildx")
}

// runBuildx uses the user's own program, so that their builder, cache and credentials apply.
func runBuildx(ctx context.Context, docker *engine.Engine, request engine.Build) (digest.Digest, error) {
	folder, err := os.MkdirTemp("", "devload-*")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	metadata := filepath.Join(folder, "metadata.json")
	// Provenance holds the time of the build, which would give each build a new ID in the engine.
	args := []string{"buildx", "build", "--load", "--provenance=false", "--progress=plain", "--metadata-file=" + metadata}
	if err := run(command(ctx, "docker", append(args, buildArguments(request)...)...), request.Log); err != nil {
		return "", err
	}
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
		if stored, err := docker.Image(ctx, reference); reference != "" && err == nil {
			return stored.ID, nil
		}
	}
	stored, err := docker.Image(ctx, request.Name)
	return stored.ID, err
}

// buildArguments are those that buildx and podman share.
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
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // A Builder cannot fail.
	return strings.TrimSuffix(line.String(), "\n")
}
