package noderuntime

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	reach "github.com/devload/devload/internal/driver/shell"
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

const (
	microK8sCtr = "/snap/microk8s/current/bin/ctr" // `microk8s ctr` would call sudo, which may prompt.
	searchPath  = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/var/lib/rancher/rke2/bin"
)

// Site is what a shell finds on a node.
type Site struct {
	Hostname    string
	Authorities []byte
	Sockets     []string // Those of the runtime's possible sockets that exist.
	Socket      string   // The one to use, which is the first until the caller knows better.

	root     bool
	writable int // How many of the sockets the user may use.
	sudo     []string
	programs map[string]string
}

// Run runs a script on a node.
type Run func(reach.Script) ([]byte, error)

// Inspect looks for the runtime, as root through sudo if the shell's own user may not use it.
func Inspect(run Run, sockets []string) (Site, error) {
	script := inspection(sockets)
	answer, err := run(script)
	site := parseSite(answer)
	mayUseAll := site.writable > 0 && site.writable == len(site.Sockets)
	if err != nil || site.root || mayUseAll {
		return site, err
	}
	answer, err = run(reach.Command("sudo", "-n", "sh", "-c", string(script)))
	switch {
	case err == nil:
		site = parseSite(answer)
		site.sudo = []string{"sudo", "-n"}
		return site, nil
	case !scriptFailed(err):
		return site, err
	case site.writable > 0:
		return site, nil
	}
	return site, problem.NoAccess.Errorf("its user may not use the runtime's socket, and sudo says: %w; "+
		"log in as a user who has passwordless sudo, or is in the socket's group", err)
}

// scriptFailed tells a script that ran and failed from a connection that did.
func scriptFailed(err error) bool {
	_, ran := errors.AsType[*reach.ExitError](err)
	return ran
}

// inspection starts only one program, since each costs as much as all the rest.
func inspection(sockets []string) reach.Script {
	return `PATH=$PATH:` + searchPath + `; read -r name </proc/sys/kernel/hostname; echo "hostname $name"; ` +
		`while read -r key _ effective _; do [ "$key$effective" != Uid:0 ] || echo root; done </proc/self/status; ` +
		`for name in ctr crictl k3s k0s docker podman perl ` + microK8sCtr + `; do printf 'program '; command -v $name || echo; done; ` +
		`for name in ` + reach.Command(sockets...) + `; do [ -S "$name" ] || continue; echo "socket $name"; [ ! -w "$name" ] || echo writable; done; ` +
		`echo authorities; cat ` + reach.Command(AuthorityFiles()...) + ` 2>/dev/null; true`
}

func parseSite(answer []byte) Site {
	facts, authorities, _ := bytes.Cut(answer, []byte("\nauthorities\n"))
	site := Site{Authorities: authorities, programs: map[string]string{}}
	for line := range strings.Lines(string(facts)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch key {
		case "hostname":
			site.Hostname = value
		case "root":
			site.root = true
		case "socket":
			site.Sockets = append(site.Sockets, value)
			site.Socket = site.Sockets[0]
		case "writable":
			site.writable++
		case "program":
			if value == microK8sCtr {
				site.programs[value] = value
			} else {
				site.programs[path.Base(value)] = value
			}
		}
	}
	return site
}

// Privileged is a script run with the rights that the runtime needs.
func (s Site) Privileged(script reach.Script) reach.Script {
	if len(s.sudo) == 0 {
		return script
	}
	return reach.Command(append(slices.Clone(s.sudo), "sh", "-c", string(script))...)
}

// Root is a script run as root, which fails at once if that needs a password.
func (s Site) Root(script reach.Script) reach.Script {
	if !s.root {
		s.sudo = []string{"sudo", "-n"}
	}
	return s.Privileged(script)
}

func (s Site) asRoot(words []string) []string {
	if s.root || len(s.sudo) > 0 {
		return words
	}
	return append([]string{"sudo", "-n"}, words...)
}

// EngineProgram returns the words that start docker or podman.
func (s Site) EngineProgram(name string) ([]string, error) {
	switch words := s.program(name); {
	case words == nil:
	case name != "docker":
		return s.asRoot(words), nil // Anyone else's podman has a store of their own, which CRI-O does not read.
	case s.Socket == "":
		return nil, errors.New("the socket of its Docker is not there; check that Docker runs on the node")
	default:
		return append(words, "--host", "unix://"+s.Socket), nil // The user's own context may be another engine.
	}
	return nil, fmt.Errorf("the node has no %s program, through which its runtime takes images; "+
		"install it there, or use `devload load --via registry`", name)
}
