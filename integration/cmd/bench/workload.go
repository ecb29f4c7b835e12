//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

const (
	// The lower layers are an image of their own, so that a rebuild does not read 15,000 files again.
	lowerImage      = "bench/lower:dev"
	lowerDockerfile = "FROM scratch\nADD %s /\nCOPY --from=goroot . /usr/local/go\n"
	topDockerfile   = "FROM %s\nCOPY app /app\nENTRYPOINT [\"/app\"]\n"

	programSize = 8_300_000
)

// image is what a node must hold after a load. It is never learnt from devload.
type image struct {
	name    string
	id      digest.Digest // Of its config, as CRI reports it.
	diffIDs []digest.Digest
	// lastLine ends editedFile, if the image has that file. A node cannot verify a layer from a delta by itself.
	lastLine string
}

// builder gives a name an image that no node has seen.
type builder func(ctx context.Context, name string) (image, error)

// topSnapshot exists on a node only if every layer is unpacked.
func (i image) topSnapshot() string { return identity.ChainID(i.diffIDs).String() }

// workload builds images of a base and a program. The reference base is a minimal Debian and the Go distribution.
type workload struct {
	engine *lab.Engine
	base   string
	dir    string // For build contexts.
	goroot string
	blobs  string // The main engine's content store.

	programSize int64
}

func newWorkload(ctx context.Context, current *lab.Lab) (w workload, err error) {
	w = workload{engine: &current.Engine, base: lowerImage, dir: current.Dir, programSize: programSize}
	w.goroot, err = process.Output(exec.CommandContext(ctx, "go", "env", "GOROOT"))
	if err != nil {
		return w, err
	}
	root, err := process.Output(w.engine.Docker(ctx, "info", "--format={{.DockerRootDir}}"))
	if err != nil {
		return w, err
	}
	w.blobs = filepath.Join(root, "containerd/daemon/io.containerd.content.v1.content/blobs/sha256")
	debianDir, debianFile := filepath.Split(current.Parts.DebianSystem)
	dockerfile := fmt.Sprintf(lowerDockerfile, debianFile)
	return w, w.buildx(ctx, lowerImage, dockerfile, "--build-context", "goroot="+w.goroot, debianDir)
}

// build gives name a new top layer.
func (w workload) build(ctx context.Context, name string) (built image, err error) {
	dir, err := os.MkdirTemp(w.dir, "workload")
	if err != nil {
		return image{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := w.writeProgram(filepath.Join(dir, "app")); err != nil {
		return image{}, err
	}
	if err := w.buildx(ctx, name, fmt.Sprintf(topDockerfile, w.base), dir); err != nil {
		return image{}, err
	}
	built, err = w.inspect(ctx, name)
	if err != nil {
		return image{}, fmt.Errorf("read the ID of %s: %w", name, err)
	}
	return built, nil
}

func (w workload) buildx(ctx context.Context, name, dockerfile string, args ...string) error {
	build := w.engine.Docker(ctx, append([]string{"buildx", "build", "--tag", name, "--file", "-"}, args...)...)
	build.Stdin = strings.NewReader(dockerfile)
	return process.Run(build)
}

// writeProgram takes machine code from Go's own programs, so that it compresses as a program does.
func (w workload) writeProgram(path string) error {
	tools, err := filepath.Glob(filepath.Join(w.goroot, "pkg", "tool", "*", "*"))
	if err != nil {
		return err
	}
	parts := []io.Reader{strings.NewReader(rand.Text())}
	for _, name := range append([]string{filepath.Join(w.goroot, "bin", "go")}, tools...) {
		code, err := os.Open(name)
		if err != nil {
			return err
		}
		defer code.Close()
		parts = append(parts, code)
	}
	program, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.CopyN(program, io.MultiReader(parts...), w.programSize)
	return errors.Join(err, program.Close())
}

// inspect takes the ID from the manifest's file if the engine has the containerd image store. There
// `docker inspect` and buildx's metadata give no config digest, and `docker save` takes seconds.
func (w workload) inspect(ctx context.Context, name string) (image, error) {
	cmd := w.engine.Docker(ctx, "image", "inspect", "--platform=linux/"+runtime.GOARCH, "--format={{json .}}", name)
	text, err := process.Output(cmd)
	if err != nil {
		return image{}, err
	}
	var inspected struct {
		ID         digest.Digest
		Descriptor *ocispec.Descriptor
		RootFS     struct{ Layers []digest.Digest }
	}
	if err := json.Unmarshal([]byte(text), &inspected); err != nil {
		return image{}, err
	}
	if inspected.Descriptor == nil {
		return image{name: name, id: inspected.ID, diffIDs: inspected.RootFS.Layers}, nil
	}
	blob, err := os.ReadFile(filepath.Join(w.blobs, inspected.Descriptor.Digest.Encoded()))
	if err != nil {
		return image{}, err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(blob, &manifest); err != nil {
		return image{}, err
	}
	id := manifest.Config.Digest
	return image{name: name, id: id, diffIDs: inspected.RootFS.Layers}, id.Validate()
}

// referenceSize returns the unpacked size of the reference base.
func (r *rig) referenceSize() (int64, error) {
	debian, err := os.Stat(r.lab.Parts.DebianSystem)
	if err != nil {
		return 0, err
	}
	_, size, err := measureFolder(r.workload.goroot)
	return debian.Size() + size, err
}

func measureFolder(folder string) (files int, size int64, err error) {
	err = fs.WalkDir(os.DirFS(folder), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			files++
			size += info.Size()
		}
		return err
	})
	return files, size, err
}

// sweepEngine removes the images that a case made in the main engine.
func (r *rig) sweepEngine(ctx context.Context) error {
	listed, err := process.Output(r.lab.Engine.Docker(ctx, "image", "ls", "--format", "{{.Repository}}:{{.Tag}}"))
	if err != nil {
		return err
	}
	made := slices.DeleteFunc(strings.Fields(listed), func(name string) bool {
		return name == lowerImage || !strings.Contains(name, "bench/")
	})
	if len(made) > 0 {
		if err := r.docker(ctx, append([]string{"image", "rm"}, made...)...); err != nil {
			return err
		}
	}
	return r.docker(ctx, "image", "prune", "--force")
}
