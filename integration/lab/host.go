//go:build linux

package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/devload/devload/integration/lab/internal/parts"
	"github.com/devload/devload/integration/lab/internal/sandbox"
	"github.com/devload/devload/integration/lab/process"
)

// Host is the machine that labs run on.
type Host struct {
	dir string
	log *log.Logger
}

// NewHost checks that this machine can run a lab, and otherwise says why not.
// Everything is kept in DEVLOAD_LAB_DIR, by default /var/cache/devload-lab.
func NewHost(ctx context.Context, progress *log.Logger) (*Host, error) {
	if runtime.GOARCH != "amd64" {
		return nil, errors.New("the lab needs an x86-64 machine")
	}
	if os.Geteuid() != 0 {
		return nil, errors.New("the lab needs root")
	}
	if _, err := os.Stat("/etc/debian_version"); err != nil {
		return nil, errors.New("the lab needs Debian")
	}
	if err := process.Run(exec.CommandContext(ctx, "unshare", "--mount", "--net", "--pid", "true")); err != nil {
		return nil, fmt.Errorf("the lab needs to create namespaces: %w", err)
	}
	syscall.Umask(0o022) // Users other than root run the cached programs.
	dir, err := filepath.Abs(cmp.Or(os.Getenv("DEVLOAD_LAB_DIR"), "/var/cache/devload-lab"))
	return &Host{dir: dir, log: progress}, err
}

func (h *Host) labsDir() string { return filepath.Join(h.dir, "labs") }

// Cache is for the packages below this one, which make parts of their own.
func (h *Host) Cache() parts.Cache {
	dir := filepath.Join(h.dir, "parts")
	// Two lab folders may share their parts by a link, and a part's path is in the key of others.
	if shared, err := filepath.EvalSymlinks(dir); err == nil {
		dir = shared
	}
	return parts.Cache{Dir: dir, Log: h.log}
}

// Fetch does the slow part of [Host.Start] ahead of time: it fills the cache.
func (h *Host) Fetch(ctx context.Context, flavour Flavour) error {
	_, err := gatherParts(ctx, h.Cache(), flavour)
	return err
}

// Instance is a running lab, seen from outside.
type Instance struct {
	lab *Lab
	box *sandbox.Sandbox
}

// Start makes a lab that ends with this process, unless it is detached. The
// running program is run again for two stages, which it must pass to [RunStage].
func (h *Host) Start(ctx context.Context, flavour Flavour) (*Instance, error) {
	found, err := gatherParts(ctx, h.Cache(), flavour)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	h.log.Printf("starting Docker %s and a three-node kind cluster", found.MainEngine)
	began := time.Now()
	box, err := sandbox.Create(ctx, h.labsDir(), self, StageCommand, keepStage)
	if err != nil {
		return nil, err
	}
	instance := &Instance{box: box, lab: &Lab{
		Flavour: flavour,
		Cluster: DescribeCluster("lab", 2, mainKubeconfig),
		Engine:  Engine{Host: mainDockerHost},
		Dir:     box.Dir,
		Cgroup:  box.Cgroup(),
		Parts:   found,
	}}
	if err := instance.boot(ctx, self); err != nil {
		return nil, errors.Join(fmt.Errorf("start the lab: %w", err), instance.Remove(ctx))
	}
	h.log.Printf("ready in %s", time.Since(began).Round(time.Second))
	return instance, nil
}

// Detached returns the long-lived labs. It also removes what killed ones left.
func (h *Host) Detached(ctx context.Context) ([]*Instance, error) {
	boxes, err := sandbox.Sweep(ctx, h.labsDir())
	if err != nil {
		return nil, err
	}
	instances := make([]*Instance, len(boxes))
	for i, box := range boxes {
		lab, err := readDescription(box.Dir)
		if err != nil {
			return nil, err
		}
		instances[i] = &Instance{lab: lab, box: box}
	}
	return instances, nil
}

func (i *Instance) boot(ctx context.Context, self string) error {
	if err := i.lab.writeDescription(); err != nil {
		return err
	}
	return i.Run(ctx, self, StageCommand, bootStage)
}

// Flavour reports what the lab is made of.
func (i *Instance) Flavour() Flavour { return i.lab.Flavour }

// Run runs a command in the lab, with this process's streams and working
// folder. Cancelling ctx asks the command to end, and kills it if it does not.
func (i *Instance) Run(ctx context.Context, command ...string) error {
	cmd := exec.CommandContext(ctx, "env", append([]string{"--"}, command...)...) // env searches the lab's PATH.
	cmd.Env = i.lab.environment()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 15 * time.Second
	if err := i.box.Start(cmd); err != nil {
		return err
	}
	return cmd.Wait()
}

// Share copies a program to where every [User] can run it, which a checkout in
// root's home is not. The copy goes with remove, or else with the lab.
func (i *Instance) Share(program string) (path string, remove func() error, err error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return "", nil, err
	}
	dir, err := os.MkdirTemp(i.lab.Dir, "shared")
	if err != nil {
		return "", nil, err
	}
	path = filepath.Join(dir, filepath.Base(program))
	remove = func() error { return os.RemoveAll(dir) }
	if err := errors.Join(os.Chmod(dir, 0o755), os.WriteFile(path, content, 0o755)); err != nil {
		return "", nil, errors.Join(err, remove())
	}
	return path, remove, nil
}

// Detach keeps the lab running after this process ends.
func (i *Instance) Detach() error { return i.box.Detach() }

// Remove ends the lab and deletes its data, even if ctx is already cancelled.
func (i *Instance) Remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Minute)
	defer cancel()
	return i.box.Remove(ctx)
}
