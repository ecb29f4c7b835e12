//go:build integration

package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/lab/replica"
)

// A stand-in for a program that leads into a container or VM takes only the expected
// arguments, and runs the command that follows them with `docker exec`.

// execStandIn maps the arguments before the command to those of `docker exec`.
func execStandIn(execArguments map[string]string) string {
	var cases strings.Builder
	for start, arguments := range execArguments {
		fmt.Fprintf(&cases, "'%s '*) shift %d; exec docker exec --interactive %s \"$@\" ;;\n",
			start, len(strings.Fields(start)), arguments)
	}
	return "case $* in\n" + cases.String() + "esac\necho \"$0: unknown command: $*\" >&2\nexit 2\n"
}

// vmStandIn has each node in place of NODE in the arguments.
func vmStandIn(r *replica.Replica, arguments string) string {
	shells := map[string]string{}
	for _, node := range r.Nodes {
		shell := strings.Replace(arguments, "NODE", node.Name, 1)
		shells[shell] = "--user " + string(replica.Admin) + " " + node.Container
	}
	return execStandIn(shells)
}

func minikubeSSH(r *replica.Replica) string {
	return "ssh --profile " + r.Name + " --node NODE --native-ssh=false --"
}

// addVMShell gives the product's VM program, if it has one, to those beside the replica.
func addVMShell(t *testing.T, r *replica.Replica) {
	t.Helper()
	command, inVM := map[replica.Product]string{
		replica.MicroK8s:       "multipass exec NODE --",          // multipass's src/client/cli/cmd/exec.cpp
		replica.Minikube:       "minikube " + minikubeSSH(r),      // minikube's cmd/minikube/cmd/ssh.go
		replica.Colima:         "colima ssh --profile default --", // colima's cmd/ssh.go
		replica.RancherDesktop: "rdctl shell",                     // Rancher Desktop's src/go/rdctl/pkg/shell/shell.go
	}[r.Product]
	if inVM {
		program, arguments, _ := strings.Cut(command, " ")
		check(t, r.AddProgram(program, vmStandIn(r, arguments)))
	}
}

// withPrograms returns the project with only these scripts and the given PATH.
func (p *project) withPrograms(path string, scripts map[string]string) *project {
	p.t.Helper()
	folder := unique("bin")
	for name, script := range scripts {
		p.write("script", "#!/bin/sh\n"+script)
		output(p.t, p.program("install", "-D", "script", folder+"/"+name))
	}
	return p.with("PATH=" + p.path(folder) + ":" + path)
}

// loadsAndStarts wants `devload build && devload load` to start a pod on a node, and returns the load's outcome.
func loadsAndStarts(t *testing.T, user *project, cluster kubectler, node string, flags ...string) outcome {
	t.Helper()
	built := newProject(t, unique("message"))
	built.run("build")
	loaded := user.run(append([]string{"load", built.image(), "--nodes", node, "-v"}, flags...)...)
	wantPodsToPrint(t, cluster, built.image(), strings.TrimSpace(readFile(t, built.path("message.txt"))), node)
	return loaded
}

// kind writes the provider "nerdctl" also when it runs finch or nerdctl.lima: see its
// pkg/cluster/internal/providers/nerdctl/provider.go.
func TestKindUnderOtherProviders(t *testing.T) {
	t.Parallel()
	for program, provider := range map[string]string{"podman": "podman", "nerdctl": "nerdctl", "finch": "nerdctl"} {
		t.Run(program, func(t *testing.T) {
			script := "touch called\n" + execStandIn(map[string]string{"exec --interactive -- " + worker(): worker()})
			p := emptyProject(t).withPrograms(os.Getenv("PATH"), map[string]string{program: script})
			p = p.withNodesRewritten(theLab.Cluster.Kubeconfig, "kind://docker/", "kind://"+provider+"/")
			wantRoute(t, decode[detection](p.try("detect", "-o", "json")).Nodes[1].Route, "exec ("+program+")")
			if program == "podman" {
				contract{
					user: p, flags: []string{"--via", "exec"}, nodes: []string{worker()}, start: pods(theLab.Cluster),
				}.verify(t)
			} else {
				loadsAndStarts(t, p, theLab.Cluster, worker())
			}
			_, err := os.Stat(p.path("called"))
			check(t, err)
		})
	}
}

// On Windows, `multipass exec` takes input only as a console's key events: see multipass's
// src/platform/console/windows_console.cpp. A shell in WSL reaches it as multipass.exe.
func testMultipassOfWindows(t *testing.T, r *replica.Replica) {
	t.Helper()
	const neverReads = `fifo=$(mktemp -u) && mkfifo "$fifo" && exec 0<>"$fifo" && rm "$fifo"` + "\n"
	p := emptyProject(t).with("KUBECONFIG="+r.Kubeconfig).withPrograms(os.Getenv("PATH"), map[string]string{
		"multipass.exe": neverReads + vmStandIn(r, "exec NODE --"),
	})
	loadsAndStarts(t, p, r, r.Nodes[0].Name).wantStatus(0, "reads no piped input")

	// A VM of that name on this machine is not that node, if it has not booted with it.
	bootID := kubectl(t, r, "get", "node", r.Nodes[0].Name, "--output=jsonpath={.status.nodeInfo.bootID}")
	namesake := p.withNodesRewritten(r.Kubeconfig, bootID, "another-boot")
	namesake.refused("not-allowed", "load", namesake.freshArchive())
}

// In WSL, Rancher Desktop's Linux rdctl looks for Lima, and only rdctl.exe works:
// see its src/go/rdctl/pkg/shell/shell.go.
func testRdctlInWSL(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := emptyProject(t).with("KUBECONFIG="+r.Kubeconfig).withPrograms(os.Getenv("PATH"), map[string]string{
		"rdctl":     "echo \"Error: can't find the lima-home directory\" >&2; exit 1",
		"rdctl.exe": vmStandIn(r, "shell"),
	})
	loadsAndStarts(t, p, r, r.Nodes[0].Name).wantStatus(0, "lima-home")
	wantRoute(t, p.detect().Nodes[0].Route, "vm (rdctl.exe)")
}

// Its users' `kubectl get nodes -o wide` shows that WSL's kernel calls itself VERSION-microsoft-standard-WSL2.
func testK3sInWSL(t *testing.T, r *replica.Replica) {
	t.Helper()
	node := r.Nodes[0]
	p := emptyProject(t).withPrograms(os.Getenv("PATH"), map[string]string{
		"wsl.exe": execStandIn(map[string]string{"--user root --exec": node.Container}),
	})
	kernel := kubectl(t, r, "get", "node", node.Name, "--output=jsonpath={.status.nodeInfo.kernelVersion}")
	p = p.withNodesRewritten(r.Kubeconfig, `"`+kernel+`"`, `"6.6.87.2-microsoft-standard-WSL2"`)
	loadsAndStarts(t, p, r, node.Name)
}

// With no ssh on PATH, minikube takes its own client, which asks for a terminal: see its pkg/libmachine/ssh/client.go.
func testMinikubeWithoutSSH(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := emptyProject(t).with("KUBECONFIG=" + r.Kubeconfig)
	onTerminal := strings.ReplaceAll(vmStandIn(r, minikubeSSH(r)),
		`"$@" ;;`, `script --quiet --command "$*" /dev/null ;;`)
	p = p.withPrograms("", map[string]string{"minikube": "PATH=" + os.Getenv("PATH") + "\n" + onTerminal})
	loadsAndStarts(t, p, r, r.Nodes[0].Name, "--node-engine=unix:///nonexistent", "--stall-timeout=20s").
		wantStatus(0, "no ssh on PATH")
}

// With minikube's driver ssh, `minikube ssh` leads to any machine: see its pkg/minikube/driver/driver.go.
func testMinikubeOnAnotherMachine(t *testing.T, r *replica.Replica) {
	t.Helper()
	profiles := fmt.Sprintf(`{"invalid":[],"valid":[{"Name":%q,"Config":{"Driver":"ssh"}}]}`, r.Name)
	p := emptyProject(t).with("KUBECONFIG="+r.Kubeconfig).withPrograms(os.Getenv("PATH"), map[string]string{
		"minikube": `[ "$1 $2" != 'profile list' ] || exec echo '` + profiles + "'\n" + vmStandIn(r, minikubeSSH(r)),
	})
	load := []string{"load", p.freshArchive(), "--node-engine=unix:///nonexistent", "--nodes", r.Nodes[0].Name}
	p.try(load...).wantStatus(1, "driver is ssh", "may be production")
	p.load(append(load, "--allow-context", r.Context)...).want(t, "loaded", 1)
}
