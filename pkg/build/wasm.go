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

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/driver/cache"
	"github.com/devload/devload/internal/driver/wasm"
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

func (w *Wasm) build(ctx context.Context, job job) (source string, err error) {
	keep := func(binary *os.File) error {
		info, err := binary.Stat()
		if err != nil {
			return err
		}
		if _, err := wasm.Check(io.NewSectionReader(binary, 0, info.Size())); err != nil {
			return fmt.Errorf("cannot use %s: %w; build it for a wasm target, such as wasip1", binary.Name(), err)
		}
		blob, err := job.cache.Put("", func(to io.Writer) error {
			_, err := io.Copy(to, binary)
			return err
		})
		source = cache.Prefix + blob.Digest.String()
		return err
	}
	if w.Go != "" {
		err := (&Go{Dir: w.Dir, Package: w.Go}).compile(ctx, job, wasm.Platform(), keep)
		return source, err
	}
	path := hostpath.Resolve(w.Dir, w.File)
	if w.Cargo != "" {
		path, err = w.runCargo(ctx, job.log)
	} else if w.Command != "" {
		err = w.runCommand(ctx, job.log)
	}
	if err != nil {
		return "", err
	}
	binary, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%w; check its file, and the command that makes it", err)
	}
	defer binary.Close()
	err = keep(binary)
	return source, err
}

func (w *Wasm) runCommand(ctx context.Context, log io.Writer) error {
	cmd := shellCommand(ctx, w.Command)
	cmd.Dir = w.Dir
	return run(cmd, log)
}

// runCargo returns the binary's path as cargo reports it, since a workspace or a setting may move it.
func (w *Wasm) runCargo(ctx context.Context, log io.Writer) (string, error) {
	var messages bytes.Buffer
	cmd := command(ctx, "cargo", "build", "--release", "--target="+cmp.Or(w.Target, "wasm32-wasip1"), "--message-format=json-render-diagnostics")
	cmd.Dir, cmd.Stdout = hostpath.Resolve(w.Dir, w.Cargo), &messages
	if err := run(cmd, log); err != nil {
		return "", err
	}
	var programs, libraries []string
	for line := range bytes.Lines(messages.Bytes()) {
		var artifact struct {
			Executable string
			Filenames  []string
		}
		_ = json.Unmarshal(line, &artifact) // Build scripts print lines of their own.
		if strings.HasSuffix(artifact.Executable, ".wasm") {
			programs = append(programs, artifact.Executable)
		} else if at := slices.IndexFunc(artifact.Filenames, func(name string) bool { return strings.HasSuffix(name, ".wasm") }); at >= 0 {
			libraries = append(libraries, artifact.Filenames[at])
		}
	}
	switch {
	case len(programs) == 1:
		return programs[0], nil
	case len(programs) > 1:
		return "", fmt.Errorf("cargo made several programs (%s); choose one with `file` and `command`", strings.Join(programs, ", "))
	case len(libraries) > 0:
		return libraries[len(libraries)-1], nil // Cargo reports a crate after its dependencies.
	}
	return "", errors.New("cargo made no .wasm file; the crate needs a binary or a cdylib, and `target` a wasm target")
}
