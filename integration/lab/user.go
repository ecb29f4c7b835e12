//go:build linux

package lab

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Neither number needs an entry in /etc/passwd or /etc/group.
const (
	userID = 64800
	// EngineGroup may open the engines' sockets, like the usual group docker.
	EngineGroup = 64801
)

// User is an ordinary user, whose only privilege is the engines' group.
type User struct {
	Home string // Removed with the lab.
}

// NewUser makes a fresh home folder, in which `docker buildx` works.
func (l *Lab) NewUser() (User, error) {
	home, err := os.MkdirTemp(l.Dir, "home")
	if err != nil {
		return User{}, err
	}
	if err := installBuildx(filepath.Join(home, ".docker")); err != nil {
		return User{}, err
	}
	return User{Home: home}, filepath.WalkDir(home, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, userID, userID))
	})
}

// Adopt makes cmd run as the user, by default in the home folder. The program
// must be in a folder that the user can enter.
func (u User) Adopt(cmd *exec.Cmd) *exec.Cmd {
	if cmd.Dir == "" {
		cmd.Dir = u.Home
	}
	cmd.Env = append(cmd.Environ(), "HOME="+u.Home, "TMPDIR="+u.Home, "DOCKER_CONFIG="+filepath.Join(u.Home, ".docker"),
		"KUBECACHEDIR=", "XDG_CACHE_HOME=", "XDG_CONFIG_HOME=", "XDG_STATE_HOME=")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Credential: &syscall.Credential{Uid: userID, Gid: userID, Groups: []uint32{EngineGroup}},
	}
	return cmd
}
