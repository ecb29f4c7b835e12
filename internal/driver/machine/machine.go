// Package machine inspects a node's machine through a shell, and builds the command lines for its programs.
// It finds the host name, and the sockets, programs and rights that a load can use.
package machine

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/shell"
)

// AuthorityFiles are where the kinds of cluster keep their CA on a node.
func AuthorityFiles() []string {
	return []string{
		"/etc/kubernetes/pki/ca.crt",
		"/var/lib/minikube/certs/ca.crt",
		"/var/lib/k0s/pki/ca.crt",
		"/run/k0s/kubelet/ca.crt", // A k0s worker has only this one.
		"/var/lib/rancher/k3s/agent/server-ca.crt",
		"/var/lib/rancher/rke2/agent/server-ca.crt",
		"/var/snap/microk8s/current/certs/ca.crt",
		"/var/snap/microk8s/current/certs/ca.remote.crt", // A MicroK8s worker has only this one.
	}
}

// MicroK8sCtr is the snap's own ctr. `microk8s ctr` would call sudo, which may prompt.
const MicroK8sCtr = "/snap/microk8s/current/bin/ctr"

const (
	searchPath     = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/var/lib/rancher/rke2/bin"
	programsToFind = "ctr crictl k3s k0s docker podman perl " + MicroK8sCtr + " " + shell.OwnRelay
)

// Machine is what a shell finds on a node.
type Machine struct {
	Hostname    string
	Authorities []byte   // The contents of its AuthorityFiles.
	Sockets     []string // The runtime's possible sockets that exist.
	Socket      string   // The socket to use. It is the first, unless the caller chooses another.
	Found       []string // The paths that were given to Inspect and exist.
	// RootMount is the end of the root's line in the mount table. In a container, it names the engine's folders.
	RootMount string
	// HasShiftedUsers means that a user namespace gives its files other owners than the kernel's own.
	HasShiftedUsers bool

	isRoot    bool
	needsSudo bool              // The shell's own user may not use the runtime, and sudo works.
	writable  int               // How many of the sockets the user may use.
	programs  map[string]string // Their paths, by name.
}

// Inspect looks for the runtime, as root through sudo if the shell's own user may not use it.
// It also checks which of the paths exist, since that needs no extra round trip.
func Inspect(run shell.Run, sockets []string, paths ...string) (Machine, error) {
	script := inspection(sockets, paths)
	answer, err := run(script)
	found := parse(answer)
	mayUseAll := found.writable > 0 && found.writable == len(found.Sockets)
	if err != nil || found.isRoot || mayUseAll {
		return found, err
	}
	answer, err = run(throughSudo(script))
	switch {
	case err == nil:
		found = parse(answer)
		found.needsSudo = true
		return found, nil
	case !shell.IsExit(err):
		return found, err
	case found.writable > 0:
		return found, nil
	}
	return found, problem.NoAccess.Errorf("its user may not use the runtime's socket, and sudo says: %w; "+
		"log in as a user who has passwordless sudo, or is in the socket's group", err)
}

// inspection starts only one program, since that takes as long as all the shell's built-in commands together.
func inspection(sockets, paths []string) shell.Script {
	return `PATH=$PATH:` + searchPath + `; ` +
		`read -r name </proc/sys/kernel/hostname; echo "hostname $name"; ` +
		`while read -r key _ effective _; do [ "$key$effective" != Uid:0 ] || echo root; done </proc/self/status; ` +
		`while read -r _ _ _ _ at rest; do [ "$at" != / ] || { echo "mount $rest"; break; }; ` +
		`done </proc/self/mountinfo; ` +
		`{ read -r _ first count </proc/self/uid_map; } 2>/dev/null && echo "users $first $count"; ` +
		`for name in ` + programsToFind + `; do printf 'program '; command -v $name || echo; done; ` +
		`for name in ` + shell.Command(sockets...) + `; do ` +
		`[ -S "$name" ] || continue; echo "socket $name"; [ ! -w "$name" ] || echo writable; done; ` +
		`for name in ` + shell.Command(paths...) + `; do [ ! -e "$name" ] || echo "found $name"; done; ` +
		`echo authorities; cat ` + shell.Command(AuthorityFiles()...) + ` 2>/dev/null; true`
}

func parse(answer []byte) Machine {
	facts, authorities, _ := bytes.Cut(answer, []byte("\nauthorities\n"))
	found := Machine{Authorities: authorities, programs: map[string]string{}}
	for line := range strings.Lines(string(facts)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch key {
		case "hostname":
			found.Hostname = value
		case "root":
			found.isRoot = true
		case "mount":
			found.RootMount = value
		case "users":
			found.HasShiftedUsers = value != "0 4294967295"
		case "socket":
			found.Sockets = append(found.Sockets, value)
			found.Socket = found.Sockets[0]
		case "found":
			found.Found = append(found.Found, value)
		case "writable":
			found.writable++
		case "program":
			found.programs[programName(value)] = value
		}
	}
	return found
}

// programName keeps the programs that are looked for by their paths apart from those on PATH.
func programName(file string) string {
	if file == MicroK8sCtr || file == shell.OwnRelay {
		return file
	}
	return path.Base(file)
}

var sudo = []string{"sudo", "-n"}

func throughSudo(script shell.Script) shell.Script {
	return shell.Command(slices.Concat(sudo, []string{"sh", "-c", string(script)})...)
}

// IsRoot reports whether Privileged scripts run as root.
func (m Machine) IsRoot() bool { return m.isRoot || m.needsSudo }

// Privileged makes a script run with the rights that the runtime needs.
func (m Machine) Privileged(script shell.Script) shell.Script {
	if m.needsSudo {
		return throughSudo(script)
	}
	return script
}

// AsRoot makes a script run as root. The script fails at once if sudo needs a password.
func (m Machine) AsRoot(script shell.Script) shell.Script {
	if m.needsSudo || !m.isRoot {
		return throughSudo(script)
	}
	return script
}
