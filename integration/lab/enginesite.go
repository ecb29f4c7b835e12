//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/devload/devload/integration/lab/process"
)

// engineSite is all that one engine must not share with another.
type engineSite struct {
	state  string // Short, because the paths of sockets are limited.
	data   string
	bridge string
}

// newEngineSite claims the first free number, also against other processes.
func (l *Lab) newEngineSite(ctx context.Context) (engineSite, error) {
	for number := range 256 {
		name := fmt.Sprintf("engine%d", number)
		site := engineSite{state: filepath.Join(runDir, name), data: filepath.Join(l.Dir, name), bridge: name}
		err := os.Mkdir(site.state, 0o755)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return site, err
		}
		network := exec.CommandContext(ctx, "ip", "-batch", "-")
		network.Stdin = strings.NewReader(fmt.Sprintf(
			"link add %[1]s type bridge\naddress add 10.200.%[2]d.1/24 dev %[1]s\nlink set %[1]s up\n",
			site.bridge, number))
		return site, errors.Join(os.Mkdir(site.data, 0o755), process.Run(network))
	}
	return engineSite{}, errors.New("the lab has no room for another engine")
}

// temporaryFolder is on disk, but has a path short enough for the sockets of BuildKit's SSH mounts.
func (s engineSite) temporaryFolder() (string, error) {
	onDisk, short := filepath.Join(s.data, "tmp"), filepath.Join(s.state, "tmp")
	if err := errors.Join(os.Mkdir(onDisk, 0o700), os.Mkdir(short, 0o700)); err != nil {
		return "", err
	}
	return short, syscall.Mount(onDisk, short, "", syscall.MS_BIND, "")
}

// launch starts the daemon, calls exited when it ends, and returns the function that stops it.
func (s engineSite) launch(daemon *exec.Cmd, config string, exited func(error)) (stop func(), err error) {
	configFile := filepath.Join(s.data, "daemon.json")
	if err := os.WriteFile(configFile, []byte(config), 0o644); err != nil {
		return nil, err
	}
	log, err := os.Create(s.logFile())
	if err != nil {
		return nil, err
	}
	defer log.Close()
	daemon.Args = append(daemon.Args, "--config-file", configFile)
	daemon.Stdout, daemon.Stderr = log, log
	if err := daemon.Start(); err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		exited(errors.Join(errors.New("dockerd ended"), daemon.Wait()))
	}()
	return func() {
		_ = daemon.Process.Signal(syscall.SIGTERM) // Fails only if it has ended already.
		defer time.AfterFunc(30*time.Second, func() { _ = daemon.Process.Kill() }).Stop()
		<-done
	}, nil
}

func (s engineSite) logFile() string { return filepath.Join(s.data, "dockerd.log") }

func (s engineSite) log() string {
	text, _ := os.ReadFile(s.logFile()) // Only ever added to another error.
	return string(text)
}

// remove frees the site, even if ctx is already cancelled.
func (s engineSite) remove(ctx context.Context) error {
	if err := errors.Join(unmountBelow(s.data), unmountBelow(s.state)); err != nil {
		return err
	}
	return errors.Join(
		process.Run(exec.CommandContext(context.WithoutCancel(ctx), "ip", "link", "delete", s.bridge)),
		os.RemoveAll(s.data),
		os.RemoveAll(s.state),
	)
}

// unmountBelow drops the mounts that dockerd leaves, such as its network namespace.
func unmountBelow(dir string) error {
	table, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	for _, line := range slices.Backward(slices.Collect(strings.Lines(string(table)))) {
		target := strings.Fields(line)[1]
		if !strings.HasPrefix(target, dir+"/") {
			continue
		}
		// EINVAL: it went together with one that was unmounted before.
		if err := syscall.Unmount(target, syscall.MNT_DETACH); err != nil && !errors.Is(err, syscall.EINVAL) {
			return fmt.Errorf("unmount %s: %w", target, err)
		}
	}
	return nil
}
