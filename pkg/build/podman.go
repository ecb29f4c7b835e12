package build

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/driver/engine"
)

// runPodman builds with podman's program, since its service takes neither secrets nor an SSH agent.
func runPodman(ctx context.Context, request engine.Build) (digest.Digest, error) {
	if len(request.Platforms) > 1 {
		return "", problem.Usage.Errorf("podman holds an image for one platform; %s", buildForEachPlatform)
	}
	folder, err := buildtool.TemporaryFolder()
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	idFile := filepath.Join(folder, "id")
	args := slices.Concat([]string{"build", "--iidfile=" + idFile}, buildArguments(request))
	cmd := buildtool.Command(ctx, "podman", args...)
	cmd.Dir = request.Dir
	if err := buildtool.Run(cmd, request.Log); err != nil {
		return "", err
	}
	id, err := os.ReadFile(idFile)
	if err != nil {
		return "", err
	}
	return digest.Parse(strings.TrimSpace(string(id)))
}
