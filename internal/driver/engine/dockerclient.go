package engine

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// dockerClient says whose docker command is on PATH.
type dockerClient int

const (
	// noDockerClient also covers a docker that only calls another engine's program.
	noDockerClient dockerClient = iota
	// rancherDesktopClient is on PATH in that product's containerd mode too.
	rancherDesktopClient
	// standardClient is any other docker command.
	standardClient
)

func installedClient() dockerClient {
	path, err := exec.LookPath("docker")
	if err != nil {
		return noDockerClient
	}
	target, err := filepath.EvalSymlinks(path)
	switch {
	case err != nil:
		return standardClient
	case callsAnotherEngine(target):
		return noDockerClient
	case isInstalled(filepath.Join(filepath.Dir(target), "rdctl")):
		return rancherDesktopClient
	}
	return standardClient
}

// callsAnotherEngine recognises a link to such a program, and a short script that names one.
func callsAnotherEngine(path string) bool {
	const longestScript = 4 << 10
	text := []byte(filepath.Base(path))
	if info, err := os.Stat(path); err == nil && info.Size() <= longestScript {
		script, _ := os.ReadFile(path) // One that cannot be read names nothing.
		text = append(text, script...)
	}
	return slices.ContainsFunc([]kind{podmanKind, nerdctlKind, finchKind}, func(k kind) bool {
		return bytes.Contains(text, []byte(k))
	})
}
