package buildtool

import (
	"context"
	"os/exec"
	"strings"
)

// HasBuildx reports whether `docker buildx` is Docker's plugin.
func HasBuildx(ctx context.Context) bool {
	// podman's docker wrapper has a buildx too, without most of its flags.
	version, err := exec.CommandContext(ctx, "docker", "buildx", "version").Output()
	return err == nil && strings.Contains(string(version), "buildx")
}
