//go:build linux

package replica

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

// User is an account on every node. All but Root may log in over SSH, and all
// may use the lab's engine. A k3d node has only Root.
type User string

// The users.
const (
	Root     User = "root"
	Admin    User = "admin"    // sudo needs no password.
	Careful  User = "careful"  // sudo asks for [Password].
	Guest    User = "guest"    // No sudo.
	Member   User = "member"   // No sudo; in the group microk8s.
	Newcomer User = "newcomer" // No sudo; added to the group microk8s after logging in.
)

// Password is the password of the user Careful.
const Password = "open-sesame"

// Command prepares a command that runs on the node.
func (n *Node) Command(ctx context.Context, user User, command ...string) *exec.Cmd {
	return n.Adopt(user, exec.CommandContext(ctx, command[0], command[1:]...))
}

// Adopt makes cmd run on the node, without a terminal. Its Env is replaced and
// may be added to. Its Dir must be below the replica's Shared, which is the default.
func (n *Node) Adopt(user User, cmd *exec.Cmd) *exec.Cmd {
	home, become := "/home/"+string(user), []string{"setpriv", "--reuid", string(user), "--regid", string(user)}
	switch user {
	case Root:
		home, become = "/root", nil
	case Newcomer:
		become = append(become, "--groups", "docker")
	default:
		become = append(become, "--init-groups")
	}
	// The shell reads the folder at the start, so the caller can still change it.
	enter := `exec nsenter --target "$0" --mount --uts --ipc --net --pid -W "$PWD" -- "$@"`
	cmd.Path, cmd.Err, cmd.Args = "/bin/sh", nil, slices.Concat([]string{"sh", "-c", enter, n.pid}, become, cmd.Args)
	if cmd.Dir == "" {
		cmd.Dir = n.replica.Shared
	}
	cmd.Env = append([]string{
		"HOME=" + home, "USER=" + string(user),
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin",
		"DOCKER_HOST=" + n.replica.lab.Engine.Host, "KUBECONFIG=" + n.replica.Kubeconfig,
		lab.BinaryVariable + "=" + os.Getenv(lab.BinaryVariable),
	}, n.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// Environment returns the settings with which a program in the lab works on this
// replica. Its `ssh` is the real one, given [Replica.SSHConfig] for the user's own.
func (r *Replica) Environment() []string {
	return []string{"KUBECONFIG=" + r.Kubeconfig, "PATH=" + r.Programs() + ":" + os.Getenv("PATH")}
}

// Programs is the folder that [Replica.Environment] puts first on PATH.
func (r *Replica) Programs() string { return filepath.Join(r.dir, "bin") }

// SSHConfig is a file that names root's key for the nodes and their host key, but no user and no host.
func (r *Replica) SSHConfig() string { return filepath.Join(r.sshDir(), "config") }

func (r *Replica) sshDir() string { return filepath.Join(r.Shared, "ssh") }

func (r *Replica) makeSSHKeys(ctx context.Context) error {
	dir := r.sshDir()
	ssh, err := exec.LookPath("ssh")
	if err := errors.Join(err, os.Mkdir(dir, 0o755), os.Mkdir(r.Programs(), 0o755)); err != nil {
		return err
	}
	for _, key := range []string{"host", "user"} {
		file := filepath.Join(dir, key)
		generate := exec.CommandContext(ctx, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", file)
		if err := process.Run(generate); err != nil {
			return err
		}
	}
	hostKey, err := os.ReadFile(filepath.Join(dir, "host.pub"))
	config := fmt.Sprintf("IdentityFile %[1]s/user\nIdentitiesOnly yes\nUserKnownHostsFile %[1]s/known_hosts\n", dir)
	return errors.Join(err,
		os.WriteFile(filepath.Join(dir, "known_hosts"), append([]byte("* "), hostKey...), 0o644),
		os.WriteFile(r.SSHConfig(), []byte(config), 0o644),
		r.AddProgram("ssh", fmt.Sprintf(`exec '%s' -F '%s' "$@"`, ssh, r.SSHConfig())), // ssh ignores HOME.
	)
}

// AddProgram puts a shell script in [Replica.Programs].
func (r *Replica) AddProgram(name, script string) error {
	// A child forked meanwhile would hold the file open for writing, and it could not be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(filepath.Join(r.Programs(), name), []byte("#!/bin/sh\n"+script+"\n"), 0o755)
}

// Logins counts the SSH connections that the node has accepted.
func (n *Node) Logins(ctx context.Context) (int, error) {
	log, err := process.Output(n.Command(ctx, Root, "cat", "/var/log/sshd.log"))
	return strings.Count(log, "Accepted publickey"), err
}
