//go:build linux

// Package wine runs Windows programs in the lab. They share its loopback, but
// see none of its files and programs, so they cannot lean on anything of Linux.
package wine

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

//go:embed init.sh
var initScript string

// Folders of a machine, as Windows programs name them.
const (
	// Profile is the user's %USERPROFILE%. It has a space, as many do.
	Profile = `C:\users\` + userName
	// GoPrograms holds go.exe.
	GoPrograms = `C:\Program Files\Go\bin`
)

const (
	userName = "Dev User"
	// prefixInside is where Wine finds the machine's drives and registry.
	prefixInside = "/mnt"
)

// Machine is one Windows installation, with the drives C: and D: and one user.
type Machine struct {
	prefix string
	init   *exec.Cmd
}

// Start makes a fresh machine, which ends with this process at the latest.
func Start(ctx context.Context, in *lab.Lab, parts lab.WindowsParts) (*Machine, error) {
	prefix, err := os.MkdirTemp(in.Dir, "wine")
	if err != nil {
		return nil, err
	}
	m := &Machine{prefix: prefix}
	if err := m.boot(ctx, parts); err != nil {
		return nil, errors.Join(fmt.Errorf("start Wine: %w", err), m.Stop())
	}
	return m, nil
}

func (m *Machine) boot(ctx context.Context, parts lab.WindowsParts) error {
	if err := m.makeDrives(); err != nil {
		return err
	}
	m.init = exec.CommandContext(ctx, "sh", "-c", initScript, "wine-init", parts.Wine, m.prefix, parts.Go)
	m.init.Env = environment()
	m.init.Stderr = os.Stderr
	m.init.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGKILL,
	}
	if err := m.init.Start(); err != nil {
		return err
	}
	if err := process.Retry(ctx, time.Minute, m.findServer); err != nil {
		return err
	}
	return m.installWindows(ctx)
}

// installWindows fills drive C: and the registry, and starts Wine's services.
func (m *Machine) installWindows(ctx context.Context) error {
	// The services inherit this stream and keep it open, so a pipe would never end.
	log, err := os.Create(filepath.Join(m.prefix, "wineboot.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	setup := m.Command(ctx, `C:\`, "wineboot", "--init")
	setup.Stderr = log
	if err := setup.Run(); err != nil {
		said, _ := os.ReadFile(log.Name()) // It only adds to the error.
		return fmt.Errorf("wineboot: %w\n%s", err, said)
	}
	return nil
}

// makeDrives leaves out Z:, through which Wine would show Linux's files.
func (m *Machine) makeDrives() error {
	devices := filepath.Join(m.prefix, "dosdevices")
	return errors.Join(
		os.MkdirAll(m.Path(GoPrograms), 0o755),
		os.Mkdir(m.Path(`D:\`), 0o755),
		os.Mkdir(devices, 0o755),
		os.Symlink("../drive_c", filepath.Join(devices, "c:")),
		os.Symlink("../drive_d", filepath.Join(devices, "d:")),
	)
}

// findServer fails until wineserver listens. A program that ran earlier would start a second one.
func (m *Machine) findServer() error {
	sockets, err := filepath.Glob(fmt.Sprintf("/proc/%d/root/tmp/wine-*/server-*/socket", m.init.Process.Pid))
	if err == nil && len(sockets) == 0 {
		return errors.New("wineserver has no socket")
	}
	return err
}

// Stop ends every program of the machine, and deletes its drives.
func (m *Machine) Stop() error {
	if m.init != nil && m.init.Process != nil {
		_ = m.init.Process.Kill() // It fails only if the process has ended already.
		_ = m.init.Wait()         // It reports the kill.
	}
	return os.RemoveAll(m.prefix)
}

// Path turns an absolute Windows path into the lab's path of the same file.
func (m *Machine) Path(windowsPath string) string {
	return filepath.Join(m.prefix, belowPrefix(windowsPath))
}

func belowPrefix(windowsPath string) string {
	drive, rest, _ := strings.Cut(windowsPath, ":")
	return filepath.Join("drive_"+strings.ToLower(drive), strings.ReplaceAll(rest, `\`, "/"))
}

// Command prepares a Windows program that starts in a folder of the machine.
//
// Variables may be added to its Env, but Wine overrides those that Windows itself
// sets, such as TEMP and APPDATA. WINEPATH holds the folders to put on PATH.
func (m *Machine) Command(ctx context.Context, folder, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "nsenter", "--target", strconv.Itoa(m.init.Process.Pid),
		"--mount", "--pid", "--root",
		"env", "--chdir", filepath.Join(prefixInside, belowPrefix(folder)), "/usr/lib/wine/wine64", program)
	cmd.Args = append(cmd.Args, args...)
	cmd.Env = environment()
	// nsenter passes no signal on to the program, so signals go to a group that holds both.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

func environment() []string {
	return []string{
		"PATH=/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME=/tmp",
		"USER=" + userName,
		"LANG=C.UTF-8",
		"WINEPREFIX=" + prefixInside,
		"WINEDEBUG=-all",
		// Without mscoree and mshtml, Wine does not try to download Mono and Gecko.
		"WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
	}
}
