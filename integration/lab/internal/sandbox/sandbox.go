//go:build linux

// Package sandbox gives a lab its own process, mount and network namespaces,
// a cgroup and a data folder, and sees that none of them outlives it.
//
// Three processes take part. The owner creates the sandbox. The keeper stays
// outside the namespaces, holds a lock on the data folder, and removes
// everything once the owner is gone, however it went. The init is process 1
// inside, and dies with the keeper. If the keeper too is killed, the folder is
// left unlocked, and the next [Create] or [Sweep] removes it and its cgroup.
package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/devload/devload/integration/lab/internal/filelock"
)

// Files in a sandbox's folder.
const (
	initPIDFile  = "init.pid"
	logFile      = "keeper.log"
	detachedFile = "detached"
)

const namePrefix = "devload-lab-"

// Sandbox is one set of namespaces, known by its data folder.
type Sandbox struct {
	Dir string

	lifeline io.Closer // The keeper's standard input; nil unless this process is the owner.
}

// Cgroup is the path below which the sandbox's containers must be put.
func (s *Sandbox) Cgroup() string { return "/" + filepath.Base(s.Dir) }

// Create starts a sandbox in a new folder of root. The command line keeper,
// with that folder appended, must lead to [Keep].
func Create(ctx context.Context, root string, keeper ...string) (*Sandbox, error) {
	if _, err := Sweep(ctx, root); err != nil {
		return nil, err
	}
	lock, err := claimFolder(ctx, root)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	box := &Sandbox{Dir: lock.Name()}
	log, err := os.Create(filepath.Join(box.Dir, logFile))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.CommandContext(context.WithoutCancel(ctx), keeper[0], append(keeper[1:], box.Dir)...)
	cmd.Dir, cmd.Stderr, cmd.ExtraFiles = "/", log, []*os.File{lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Out of reach of signals to the owner's process group.
	box.lifeline, err = cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	announcements, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	if _, err := bufio.NewReader(announcements).ReadString('\n'); err != nil {
		_ = cmd.Wait()
		said, _ := io.ReadAll(io.NewSectionReader(log, 0, 1<<16))
		return nil, fmt.Errorf("create namespaces: %s", said)
	}
	return box, nil
}

// claimFolder makes and locks a folder while no sweep can take it for a leftover.
func claimFolder(ctx context.Context, root string) (*os.File, error) {
	rootLock, err := filelock.Wait(ctx, root)
	if err != nil {
		return nil, err
	}
	defer rootLock.Close()
	dir, err := os.MkdirTemp(root, namePrefix)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return nil, err
	}
	return filelock.Try(dir)
}

// Detach lets the sandbox outlive its owner. [Sweep] lists it from then on.
func (s *Sandbox) Detach() error {
	return os.WriteFile(filepath.Join(s.Dir, detachedFile), nil, 0o644)
}

func (s *Sandbox) detached() bool {
	_, err := os.Stat(filepath.Join(s.Dir, detachedFile))
	return err == nil
}

// Remove ends the sandbox's processes and waits until nothing is left of it.
func (s *Sandbox) Remove(ctx context.Context) error {
	if err := s.killInit(); err != nil {
		return err
	}
	lock, err := filelock.Wait(ctx, s.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	return s.erase(ctx) // Reports what the keeper failed to remove.
}

// erase removes the cgroups and then the folder, which is the only record of them.
func (s *Sandbox) erase(ctx context.Context) error {
	if err := removeCgroups(ctx, s.Cgroup()); err != nil {
		return err
	}
	return os.RemoveAll(s.Dir)
}

// Sweep removes what killed keepers left in root, and returns the detached
// sandboxes that are running.
func Sweep(ctx context.Context, root string) ([]*Sandbox, error) {
	if err := os.MkdirAll(root, 0o755); err != nil {
		return nil, err
	}
	rootLock, err := filelock.Wait(ctx, root)
	if err != nil {
		return nil, err
	}
	defer rootLock.Close()
	dirs, err := filepath.Glob(filepath.Join(root, namePrefix+"*"))
	if err != nil {
		return nil, err
	}
	var running []*Sandbox
	for _, dir := range dirs {
		box := &Sandbox{Dir: dir}
		lock, err := filelock.Try(dir)
		if err == nil {
			err = errors.Join(box.erase(ctx), lock.Close())
		}
		switch {
		case errors.Is(err, filelock.ErrHeld):
			if box.detached() {
				running = append(running, box)
			}
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("remove leftover lab: %w", err)
		}
	}
	return running, nil
}
