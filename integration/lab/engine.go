//go:build linux

package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

// EngineVersion is a release of Docker.
type EngineVersion string

// The engines that the lab has. Only [FlavourCurrent] has Docker29.
const (
	Docker20 EngineVersion = "20.10"
	Docker26 EngineVersion = "26.1"
	Docker29 EngineVersion = "29"
)

// Store is where an engine keeps its images.
type Store string

// The image stores. Docker20 has only Classic.
const (
	Containerd Store = "containerd"
	Classic    Store = "classic"
)

// EngineOptions choose an engine.
type EngineOptions struct {
	Version EngineVersion // Zero means the version of the lab's main engine.
	Store   Store         // Zero means Containerd, or Classic on Docker20.
}

// Engine is a running Docker engine that holds [BaseImage].
type Engine struct {
	Host string // The value for DOCKER_HOST.

	stop func() error
}

type engineRole int

const (
	engineRoleMain engineRole = iota
	engineRoleExtra
)

// StartEngine starts another engine, which can build and hand out images but
// not host a cluster. It shares the lab's loopback, and ends with this process
// at the latest.
func (l *Lab) StartEngine(ctx context.Context, options EngineOptions) (*Engine, error) {
	return l.startEngine(ctx, engineRoleExtra, options)
}

// Docker prepares a docker command that talks to this engine.
func (e *Engine) Docker(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "docker", args...)
	cmd.Env = append(os.Environ(), "DOCKER_HOST="+e.Host)
	return cmd
}

// Stop ends an engine from [Lab.StartEngine] and deletes its data. Further calls do nothing.
func (e *Engine) Stop() error {
	if e.stop == nil {
		return errors.New("the main engine ends only with the lab")
	}
	return e.stop()
}

func (l *Lab) startEngine(ctx context.Context, role engineRole, options EngineOptions) (*Engine, error) {
	version := cmp.Or(options.Version, l.Parts.MainEngine)
	programs, ok := l.Parts.Engines[version]
	if !ok {
		return nil, fmt.Errorf("the %s lab has no Docker %s", l.Flavour, version)
	}
	config, err := storeConfig(version, options.Store)
	if err != nil {
		return nil, err
	}
	site, err := l.newEngineSite(ctx)
	if err != nil {
		return nil, err
	}
	engine := &Engine{Host: "unix://" + filepath.Join(site.state, "docker.sock")}
	daemon := exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(programs[0], "dockerd"),
		"--data-root", filepath.Join(site.data, "root"), "--exec-root", site.state,
		"--pidfile", filepath.Join(site.state, "docker.pid"), "--bridge", site.bridge,
		"--cgroup-parent", l.Cgroup, "--exec-opt", "native.cgroupdriver=cgroupfs",
		"--group", strconv.Itoa(EngineGroup), "--dns", "127.0.0.1")
	temporary, err := site.temporaryFolder()
	if err != nil {
		return nil, errors.Join(err, site.remove(ctx))
	}
	daemon.Env = append(os.Environ(),
		"PATH="+strings.Join(programs, ":")+":"+os.Getenv("PATH"), "DOCKER_TMPDIR="+temporary)
	daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if role == engineRoleMain {
		engine.Host = l.Engine.Host
	} else {
		daemon.SysProcAttr.Pdeathsig = syscall.SIGTERM
		// Each engine would rewrite the firewall rules of the main one.
		daemon.Args = append(daemon.Args, "--iptables=false", "--ip6tables=false")
	}
	daemon.Args = append(daemon.Args, "--host", engine.Host)

	running, exited := context.WithCancelCause(ctx)
	defer exited(nil)
	stopDaemon, err := site.launch(daemon, config, exited)
	if err != nil {
		return nil, errors.Join(err, site.remove(ctx))
	}
	engine.stop = sync.OnceValue(func() error {
		stopDaemon()
		return site.remove(ctx)
	})
	err = process.Retry(running, time.Minute, func() error { return process.Run(engine.Docker(ctx, "version")) })
	if err == nil {
		err = process.Run(engine.Docker(ctx, "load", "--input", l.Parts.BaseImage))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start Docker %s: %w\n%s", version, err, site.log()), engine.Stop())
	}
	return engine, nil
}

// storeConfig returns the daemon.json that selects an image store.
func storeConfig(version EngineVersion, store Store) (string, error) {
	switch {
	case store == Classic, store == "" && version == Docker20:
		return `{"storage-driver": "overlay2", "features": {"containerd-snapshotter": false}}`, nil
	case version != Docker20 && (store == Containerd || store == ""):
		return `{"features": {"containerd-snapshotter": true}}`, nil
	}
	return "", fmt.Errorf("no %s image store in Docker %s", store, version)
}
