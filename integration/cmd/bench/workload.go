//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

const (
	// The lower layers are an image of their own, so that a rebuild does not read 15,000 files again.
	lowerImage      = "bench/lower:dev"
	lowerDockerfile = "FROM scratch\nADD %s /\nCOPY --from=goroot . /usr/local/go\n"
	topDockerfile   = "FROM " + lowerImage + "\nCOPY app /app\nCMD [\"/app\"]\n"

	programSize = 8_300_000
)

// workload builds the reference image: a minimal Debian, the Go distribution, and a program on top.
type workload struct {
	engine      *lab.Engine
	dir         string // The build context of the top layer.
	goroot      string
	lowestLayer string // Its diff ID, which is also the name of its snapshot on a node.
}

func newWorkload(ctx context.Context, current *lab.Lab) (w *workload, err error) {
	w = &workload{engine: &current.Engine}
	if w.dir, err = os.MkdirTemp(current.Dir, "workload"); err != nil {
		return nil, err
	}
	if w.goroot, err = process.Output(exec.CommandContext(ctx, "go", "env", "GOROOT")); err != nil {
		return nil, err
	}
	debianDir, debianFile := filepath.Split(current.Parts.DebianSystem)
	err = w.buildx(ctx, lowerImage, fmt.Sprintf(lowerDockerfile, debianFile), "--build-context", "goroot="+w.goroot, debianDir)
	if err != nil {
		return nil, err
	}
	w.lowestLayer, err = process.Output(w.engine.Docker(ctx,
		"image", "inspect", "--format", "{{index .RootFS.Layers 0}}", lowerImage))
	return w, err
}

// build gives name a new top layer, and returns the image's config digest.
func (w *workload) build(ctx context.Context, name string) (string, error) {
	if err := w.writeProgram(); err != nil {
		return "", err
	}
	if err := w.buildx(ctx, name, topDockerfile, w.dir); err != nil {
		return "", err
	}
	id, err := w.configDigest(ctx, name)
	if err != nil {
		return "", fmt.Errorf("read the ID of %s: %w", name, err)
	}
	return id, nil
}

func (w *workload) buildx(ctx context.Context, name, dockerfile string, args ...string) error {
	build := w.engine.Docker(ctx, append([]string{"buildx", "build", "--tag", name, "--file", "-"}, args...)...)
	build.Stdin = strings.NewReader(dockerfile)
	return process.Run(build)
}

// writeProgram takes machine code from the go command, so that it compresses as a program does.
func (w *workload) writeProgram() error {
	code, err := os.Open(filepath.Join(w.goroot, "bin", "go"))
	if err != nil {
		return err
	}
	defer code.Close()
	program, err := os.Create(filepath.Join(w.dir, "app"))
	if err != nil {
		return err
	}
	_, err = io.CopyN(program, io.MultiReader(strings.NewReader(rand.Text()), code), programSize)
	return errors.Join(err, program.Close())
}

// configDigest reads the ID out of `docker save`: on the containerd image
// store, `docker inspect` gives the digest of the index instead.
func (w *workload) configDigest(ctx context.Context, name string) (string, error) {
	listing, err := process.Output(exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c",
		`docker save "$1" | tar --extract --to-stdout manifest.json`, "bash", name))
	if err != nil {
		return "", err
	}
	var manifests []struct{ Config string }
	if err := json.Unmarshal([]byte(listing), &manifests); err != nil {
		return "", err
	}
	if len(manifests) != 1 {
		return "", fmt.Errorf("docker save lists %d images, want 1", len(manifests))
	}
	return "sha256:" + filepath.Base(manifests[0].Config), nil
}
