package noderuntime

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/internal/reach"
)

// AuthorityFiles are where the kinds of cluster keep their CA on a node.
func AuthorityFiles() []string {
	return []string{
		"/etc/kubernetes/pki/ca.crt", "/var/lib/minikube/certs/ca.crt", "/var/lib/k0s/pki/ca.crt",
		"/var/lib/rancher/k3s/agent/server-ca.crt", "/var/snap/microk8s/current/certs/ca.crt",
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
	Socket      string // The first of the runtime's possible sockets that exists.

	root     bool
	writable bool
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
	if err != nil || site.root || site.writable {
		return site, err
	}
	if answer, err = run(reach.Command("sudo", "-n", "sh", "-c", string(script))); err != nil {
		if _, refused := errors.AsType[*reach.ExitError](err); refused {
			err = problem.NoAccess.Errorf("its user may not use the runtime's socket, and sudo says: %w; log in as a user who has passwordless sudo, or is in the socket's group", err)
		}
		return site, err
	}
	site = parseSite(answer)
	site.sudo = []string{"sudo", "-n"}
	return site, nil
}

// inspection starts only one program, since each costs as much as all the rest.
func inspection(sockets []string) reach.Script {
	return `PATH=$PATH:` + searchPath + `; read -r name </proc/sys/kernel/hostname; echo "hostname $name"; ` +
		`while read -r key _ effective _; do [ "$key$effective" != Uid:0 ] || echo root; done </proc/self/status; ` +
		`for name in ctr crictl k3s k0s docker podman perl ` + microK8sCtr + `; do printf 'program '; command -v $name || echo; done; ` +
		`for name in ` + reach.Command(sockets...) + `; do [ -S "$name" ] || continue; echo "socket $name"; [ ! -w "$name" ] || echo writable; break; done; ` +
		`echo authorities; cat ` + reach.Command(AuthorityFiles()...) + ` 2>/dev/null; true`
}

func parseSite(answer []byte) Site {
	facts, authorities, _ := bytes.Cut(answer, []byte("\nauthorities\n"))
	site := Site{Authorities: authorities, programs: map[string]string{}}
	for line := range strings.Lines(string(facts)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), " "); key {
		case "hostname":
			site.Hostname = value
		case "root":
			site.root = true
		case "socket":
			site.Socket = value
		case "writable":
			site.writable = true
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

// tool returns the words that start the first of the programs that the node has, such as "ctr" or "k3s ctr".
func (s Site) tool(choices ...string) []string {
	for _, choice := range choices {
		words := strings.Fields(choice)
		if found := s.programs[words[0]]; found != "" {
			return slices.Concat(s.sudo, []string{found}, words[1:])
		}
	}
	return nil
}

// Tools prefers the programs that came with this containerd to those of another on the same machine.
func (s Site) Tools() (Tools, error) {
	tools := Tools{Socket: s.Socket, Ctr: s.tool("ctr", "k3s ctr", "k0s ctr", microK8sCtr), Crictl: s.tool("crictl", "k3s crictl"), perl: s.tool("perl"), privileged: s.Privileged}
	for _, product := range [][2]string{{"/k3s/", "k3s ctr"}, {"/k0s/", "k0s ctr"}, {"/microk8s/", microK8sCtr}} {
		if own := s.tool(product[1]); own != nil && strings.Contains(s.Socket, product[0]) {
			tools.Ctr = own
		}
	}
	switch {
	case s.Socket == "":
		return tools, errors.New("containerd's socket is not there; check that the node's container runtime runs")
	case tools.Ctr == nil:
		return tools, errors.New("the node has no ctr program; install the one that comes with its containerd, or use --via registry")
	}
	return tools, nil
}

func (s Site) asRoot(words []string) []string {
	if s.root || len(s.sudo) > 0 {
		return words
	}
	return append([]string{"sudo", "-n"}, words...)
}

// EngineProgram returns the words that start docker or podman.
func (s Site) EngineProgram(name string) ([]string, error) {
	switch words := s.tool(name); {
	case words == nil:
	case name != "docker":
		return s.asRoot(words), nil // Anyone else's podman has a store of their own, which CRI-O does not read.
	case s.Socket == "":
		return nil, errors.New("the socket of its Docker is not there; check that Docker runs on the node")
	default:
		return append(words, "--host", "unix://"+s.Socket), nil // The user's own context may be another engine.
	}
	return nil, fmt.Errorf("the node has no %s program, through which its runtime takes images; install it there, or use --via registry", name)
}

// PodUIDLabel is on every container that a kubelet starts.
const PodUIDLabel = "io.kubernetes.pod.uid"

// RunsAnyPod reports whether containerd, or else the engine program, has a container of one of the pods.
func (s Site) RunsAnyPod(run Run, engineProgram string, uids []string) bool {
	var script reach.Script
	switch tools, err := s.Tools(); {
	case len(uids) == 0:
		return false
	case engineProgram == "" && err == nil:
		filters := []string{"containers", "ls", "--quiet"}
		for _, uid := range uids {
			filters = append(filters, fmt.Sprintf("labels.%q==%q", PodUIDLabel, uid))
		}
		listed, err := run(tools.ctr(filters...))
		return err == nil && len(bytes.TrimSpace(listed)) > 0
	case engineProgram == "docker" && s.tool("docker") != nil:
		script = reach.Command(append(s.tool("docker"), "--host", "unix://"+s.Socket, "ps", "--all", "--format", `{{.Label "`+PodUIDLabel+`"}}`)...)
	case s.tool("crictl") != nil:
		script = reach.Command(append(s.tool("crictl"), "pods", "--output", "json")...)
	default:
		return false
	}
	listed, err := run(script)
	return err == nil && slices.ContainsFunc(uids, func(uid string) bool { return bytes.Contains(listed, []byte(uid)) })
}
