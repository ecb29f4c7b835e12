//go:build linux

// Package parts makes the programs and images of the lab from Debian packages,
// conda-forge packages and Go modules, and caches them.
package parts

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/devload/devload/integration/lab/internal/filelock"
)

// Cache is a folder of parts. Processes and goroutines may share it.
type Cache struct {
	Dir string
	Log *log.Logger // Gets a line for each part that has to be made.

	FindOnly bool // A missing part is an error. This is for use inside the lab, where nothing can be fetched.
}

// workspace is where one part is being made.
type workspace struct {
	out     string // Becomes the part.
	scratch string // Removed afterwards.
}

// ensure returns the folder of the part made from exactly these inputs, and
// calls build if there is none. A marker written last, not a rename, completes
// a part, because conda packages record the path they were installed at.
func (c Cache) ensure(ctx context.Context, name string, inputs []string, build func(workspace) error) (string, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%q", inputs))
	entry := filepath.Join(c.Dir, fmt.Sprintf("%s-%x", name, key[:6]))
	work := workspace{out: filepath.Join(entry, "out"), scratch: filepath.Join(entry, "scratch")}
	marker := filepath.Join(entry, "complete")

	if err := os.MkdirAll(entry, 0o755); err != nil {
		return "", err
	}
	lock, err := filelock.Wait(ctx, entry)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(marker); err == nil {
		return work.out, nil
	}
	if c.FindOnly {
		return "", fmt.Errorf("the cache lacks %s", name)
	}

	for _, dir := range []string{work.out, work.scratch} {
		if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
			return "", err
		}
	}
	c.Log.Printf("making %s", name)
	began := time.Now()
	if err := errors.Join(build(work), os.RemoveAll(work.scratch)); err != nil {
		return "", fmt.Errorf("make %s: %w", name, err)
	}
	c.Log.Printf("made %s in %s", name, time.Since(began).Round(time.Second))
	return work.out, os.WriteFile(marker, nil, 0o644)
}

// command prepares a build step. Its own namespaces end all its children and
// mounts with this process, so nothing goes on writing to an abandoned part.
func (w workspace) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = w.scratch
	cmd.Env = append(cmd.Environ(), "TMPDIR="+w.scratch)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGKILL,
	}
	return cmd
}
