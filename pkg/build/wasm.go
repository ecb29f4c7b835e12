package build

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/format/wasm"
)

// Wasm makes a WebAssembly binary, with no engine. Exactly one of Go, Cargo and File must be set.
type Wasm struct {
	Dir     string // Where the paths below start and commands run; empty means the current folder.
	Go      string // A main package, compiled for wasip1.
	Cargo   string // A crate's folder.
	Target  string // For Cargo; empty means wasm32-wasip1.
	File    string // A ready binary.
	Command string // For File: a shell command that makes it.
}

func (w *Wasm) check(name string) error {
	origins := 0
	for _, origin := range []string{w.Go, w.Cargo, w.File} {
		if origin != "" {
			origins++
		}
	}
	targetLacksCargo := w.Target != "" && w.Cargo == ""
	commandLacksFile := w.Command != "" && w.File == ""
	if origins != 1 || targetLacksCargo || commandLacksFile {
		return problem.Usage.Errorf("the wasm of %s needs exactly one of: "+
			"go; cargo, with an optional target; file, with an optional command", name)
	}
	return nil
}

// Inputs are the Go packages, the crate's folder, the folder in which the command runs, or else only the file.
func (w *Wasm) Inputs(ctx context.Context, afterFailure bool) Inputs {
	folder := absolute(w.Dir)
	binary := hostpath.Resolve(folder, w.File)
	switch {
	case w.Go != "":
		return w.goProgram().inputsFor(ctx, wasm.Platform(), afterFailure)
	case w.Cargo != "":
		return Inputs{Trees: []string{hostpath.Resolve(folder, w.Cargo)}, Skips: isGenerated, Rules: "cargo"}
	case w.Command != "":
		isOutput := func(path string, isFolder bool) bool { return path == binary || isGenerated(path, isFolder) }
		return Inputs{Trees: []string{folder}, Skips: isOutput, Rules: binary, WrittenByBuild: true}
	}
	return Inputs{Files: []string{binary}}
}

func (w *Wasm) goProgram() *Go { return &Go{Dir: w.Dir, Package: w.Go} }

// Build puts the bare binary in devload's cache. A load packages it as each node needs.
func (w *Wasm) Build(ctx context.Context, request Request) (Result, error) {
	store, err := writableCache(ctx)
	if err != nil {
		return Result{}, err
	}
	put := func(binary *os.File) (ocispec.Descriptor, error) { return putModule(store, binary) }
	blob, err := w.compile(ctx, request, put)
	if err != nil {
		return Result{}, err
	}
	return inCache(blob), nil
}

// compile makes the binary, unless it is a ready one, and stores it with put.
func (w *Wasm) compile(ctx context.Context, request Request, put putBinary) (ocispec.Descriptor, error) {
	path := hostpath.Resolve(w.Dir, w.File)
	var err error
	switch {
	case w.Go != "":
		return w.goProgram().compile(ctx, request, wasm.Platform(), put)
	case w.Cargo != "":
		path, err = w.runCargo(ctx, request.Log)
	case w.Command != "":
		err = w.runCommand(ctx, request.Log)
	}
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	binary, err := os.Open(path)
	if err != nil {
		return ocispec.Descriptor{}, fmt.Errorf("%w; check its file, and the command that makes it", err)
	}
	defer binary.Close()
	return put(binary)
}

// putModule refuses a file that is not WebAssembly.
func putModule(store cache.Cache, binary *os.File) (ocispec.Descriptor, error) {
	info, err := binary.Stat()
	if err != nil {
		return ocispec.Descriptor{}, err
	}
	if _, err := wasm.Check(io.NewSectionReader(binary, 0, info.Size())); err != nil {
		return ocispec.Descriptor{}, fmt.Errorf(
			"cannot use %s: %w; build it for a wasm target, such as wasip1", binary.Name(), err)
	}
	return store.Put("", func(to io.Writer) error {
		_, err := io.Copy(to, binary)
		return err
	})
}

func (w *Wasm) runCommand(ctx context.Context, log io.Writer) error {
	cmd := buildtool.Shell(ctx, w.Command)
	cmd.Dir = w.Dir
	return buildtool.Run(cmd, log)
}

// runCargo returns the binary's path as cargo reports it, since a workspace or a setting may move it.
func (w *Wasm) runCargo(ctx context.Context, log io.Writer) (string, error) {
	var messages bytes.Buffer
	target := cmp.Or(w.Target, "wasm32-wasip1")
	cmd := buildtool.Command(ctx, "cargo",
		"build", "--release", "--target="+target, "--message-format=json-render-diagnostics")
	cmd.Dir = hostpath.Resolve(w.Dir, w.Cargo)
	cmd.Stdout = &messages
	if err := buildtool.Run(cmd, log); err != nil {
		return "", err
	}
	return cargoOutput(messages.Bytes())
}

// cargoOutput finds the crate's .wasm file in cargo's JSON messages.
func cargoOutput(messages []byte) (string, error) {
	isWasmFile := func(path string) bool { return strings.HasSuffix(path, ".wasm") }
	var programs, libraries []string
	for line := range bytes.Lines(messages) {
		var artifact struct {
			Executable string
			Filenames  []string
		}
		_ = json.Unmarshal(line, &artifact) // Build scripts print lines of their own.
		if isWasmFile(artifact.Executable) {
			programs = append(programs, artifact.Executable)
		} else if at := slices.IndexFunc(artifact.Filenames, isWasmFile); at >= 0 {
			libraries = append(libraries, artifact.Filenames[at])
		}
	}
	switch {
	case len(programs) == 1:
		return programs[0], nil
	case len(programs) > 1:
		return "", fmt.Errorf(
			"cargo made several programs (%s); choose one with `file` and `command`", strings.Join(programs, ", "))
	case len(libraries) > 0:
		return libraries[len(libraries)-1], nil // Cargo reports a crate after its dependencies.
	}
	return "", errors.New("cargo made no .wasm file; the crate needs a binary or a cdylib, and `target` a wasm target")
}
