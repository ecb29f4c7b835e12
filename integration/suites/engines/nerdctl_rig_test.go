//go:build integration && nerdctl

package engines

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab/relay"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/process"
)

// nerdctlVariable names the folder of nerdctl, buildctl and buildkitd. `make nerdctl` compiles them and sets it.
const nerdctlVariable = "DEVLOAD_TEST_NERDCTL"

// nerdctlRig is a containerd and a BuildKit that builds into its namespace default.
type nerdctlRig struct {
	programs   string
	containerd string // Its socket.
	buildkit   string // Its address.
}

func startNerdctlRig(t *testing.T) nerdctlRig {
	t.Helper()
	programs := os.Getenv(nerdctlVariable)
	if programs == "" {
		t.Fatalf("%s is not set; use `make nerdctl`", nerdctlVariable)
	}
	// The path of a socket must be short, and the data must be on a disk.
	state, data := harness.FolderIn(t, "/run"), harness.FolderIn(t, harness.Lab.Dir)
	rig := nerdctlRig{programs, state + "/containerd.sock", "unix://" + state + "/buildkitd.sock"}

	harness.WriteFile(t, data+"/containerd.toml", `version = 3
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime",
  "io.containerd.nri.v1.nri", "io.containerd.internal.v1.opt"]
imports = []
`)
	containerd := harness.Lab.Parts.Replica.Containerd["2.4"]
	startDaemon(t, containerd+"/containerd", "--config", data+"/containerd.toml",
		"--root", data+"/containerd", "--state", state+"/containerd", "--address", rig.containerd)
	harness.Eventually(t, func() error {
		return process.Run(exec.CommandContext(t.Context(), "ctr", "--address", rig.containerd,
			"images", "import", harness.Lab.Parts.BaseImage))
	})

	harness.WriteFile(t, data+"/buildkitd.toml", fmt.Sprintf(`[worker.oci]
enabled = false
[worker.containerd]
enabled = true
address = %q
namespace = "default"
networkMode = "host"
defaultCgroupParent = %q
`, rig.containerd, harness.Lab.Cgroup))
	startDaemon(t, programs+"/buildkitd", "--config", data+"/buildkitd.toml", "--root", data+"/buildkit",
		"--addr", rig.buildkit, "--otel-socket-path", state+"/otel.sock")
	harness.Eventually(t, func() error {
		workers := exec.CommandContext(t.Context(), programs+"/buildctl", "--addr", rig.buildkit, "debug", "workers")
		return process.Run(workers)
	})
	return rig
}

// startDaemon runs a program until the test ends. It finds its helpers in its own folder.
func startDaemon(t *testing.T, program string, args ...string) {
	t.Helper()
	daemon := exec.CommandContext(t.Context(), program, args...)
	daemon.Env = append(os.Environ(), "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"))
	daemon.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	daemon.Cancel = func() error { return daemon.Process.Signal(syscall.SIGTERM) }
	daemon.WaitDelay = 10 * time.Second
	harness.Check(t, daemon.Start())
	t.Cleanup(func() { _ = daemon.Wait() }) // The test's context has ended it.
}

// relaySocket gives a socket a path without links. nerdctl resolves them, which leads out of /proc/PID/root.
func relaySocket(t *testing.T, target string) string {
	t.Helper()
	path := harness.FolderIn(t, "/run") + "/relay.sock"
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", path)
	harness.Check(t, err)
	t.Cleanup(relay.Start(t.Context(), listener, target).Stop)
	return path
}

// settings returns the variables that point nerdctl at a containerd and one of its namespaces.
func (r nerdctlRig) settings(t *testing.T, socket, namespace string) []string {
	t.Helper()
	folder := t.TempDir()
	harness.WriteFile(t, folder+"/nerdctl.toml", fmt.Sprintf(
		"address = %q\nnamespace = %q\ndata_root = %q\ncni_netconfpath = %q\n",
		socket, namespace, folder+"/data", folder+"/cni"))
	return []string{"NERDCTL_TOML=" + folder + "/nerdctl.toml", "BUILDKIT_HOST=" + r.buildkit}
}

// withOnly gives the project a PATH with that folder and Go, and no Docker but the one that runs the nodes.
func withOnly(p *harness.Project, folder string) *harness.Project {
	p.T.Helper()
	goProgram, err := exec.LookPath("go")
	harness.Check(p.T, err)
	return p.With("PATH="+folder+":"+filepath.Dir(goProgram), "DOCKER_HOST=",
		"DEVLOAD_NODE_ENGINE="+harness.Lab.Engine.Host)
}

// native gives the project nerdctl itself.
func (r nerdctlRig) native(p *harness.Project) *harness.Project {
	p.T.Helper()
	return withOnly(p, r.programs).With(r.settings(p.T, r.containerd, "default")...)
}

func (r nerdctlRig) nerdctl(p *harness.Project, args ...string) string {
	p.T.Helper()
	return harness.Output(p.T, p.Program(r.programs+"/nerdctl", args...))
}

// nerdctlWrapper imitates a product that runs the real nerdctl in a virtual machine.
type nerdctlWrapper struct {
	program   string
	namespace string
	// script ends by calling $vm, which runs nerdctl with none of the caller's variables.
	script string
	beside []string // Other programs of the product, which only fail.
}

var nerdctlWrappers = map[string]nerdctlWrapper{
	// rancher-sandbox/rancher-desktop, resources/darwin/bin/nerdctl: sudo drops the variables.
	// Its docker and rdctl lie in the same folder, whichever runtime is chosen.
	"rancher-desktop": {
		program: "nerdctl", namespace: "default", script: `$vm "$@"`, beside: []string{"docker", "rdctl"},
	},
	// runfinch/finch, cmd/finch/nerdctl.go: the first word must be one of a list of commands, which lacks namespace.
	// cmd/finch/nerdctl_remote.go passes on only some variables,
	// and contrib/packaging/config/nerdctl.toml has the namespace.
	"finch": {
		program: "finch", namespace: "finch",
		script: `case $1 in build|image|images|info|rmi|save) $vm "$@" ;; ` +
			`*) echo "unknown command $1" >&2; exit 1 ;; esac`,
	},
	// abiosoft/colima, cmd/nerdctl.go: colima takes the flags before -- for its own.
	"colima": {program: "colima", namespace: "default", script: `[ "$1 $2" = "nerdctl --" ] && shift 2 && $vm "$@"`},
	// lima-vm/lima, cmd/nerdctl.lima.
	"lima": {program: "nerdctl.lima", namespace: "default", script: `$vm "$@"`},
}

// wrapped gives the project only that product's programs.
func (r nerdctlRig) wrapped(p *harness.Project, wrapper nerdctlWrapper) *harness.Project {
	p.T.Helper()
	folder := p.T.TempDir()
	settings := r.settings(p.T, r.containerd, wrapper.namespace)
	vm := fmt.Sprintf("/usr/bin/env -i PATH=%s HOME=%s %s %s nerdctl", r.programs, folder, settings[0], settings[1])
	harness.Check(p.T,
		os.WriteFile(folder+"/"+wrapper.program, []byte("#!/bin/sh\nvm='"+vm+"'\n"+wrapper.script+"\n"), 0o755))
	for _, name := range wrapper.beside {
		harness.Check(p.T, os.WriteFile(folder+"/"+name, []byte("#!/bin/sh\nexit 1\n"), 0o755))
	}
	return withOnly(p, folder)
}
