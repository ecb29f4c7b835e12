//go:build integration

package routes

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab/replica"
)

// addVMShell gives the product's VM program, if it has one, to those beside the replica.
func addVMShell(t *testing.T, r *replica.Replica) {
	t.Helper()
	command, inVM := map[replica.Product]string{
		replica.MicroK8s:       "multipass exec NODE --",             // multipass's src/client/cli/cmd/exec.cpp
		replica.Minikube:       "minikube " + harness.MinikubeSSH(r), // minikube's cmd/minikube/cmd/ssh.go
		replica.Colima:         "colima ssh --profile default --",    // colima's cmd/ssh.go
		replica.RancherDesktop: "rdctl shell",
		// Rancher Desktop's src/go/rdctl/pkg/shell/shell.go
	}[r.Product]
	if inVM {
		program, arguments, _ := strings.Cut(command, " ")
		harness.Check(t, r.AddProgram(program, harness.FakeVMShell(r, arguments)))
	}
}

// loadsAndStarts builds an image, loads it as the user and starts a pod from it. It returns the load's outcome.
func loadsAndStarts(t *testing.T, user *harness.Project, cluster harness.Cluster, node string,
	flags ...string,
) harness.Outcome {
	t.Helper()
	built := harness.NewProject(t, harness.Unique("message"))
	built.Run("build")
	loaded := user.Run(append([]string{"load", built.Image(), "--nodes", node, "-v"}, flags...)...)
	harness.WantPodsToPrint(t, cluster, built.Image(),
		strings.TrimSpace(harness.ReadFile(t, built.Path("message.txt"))), node)
	return loaded
}

// kind writes the provider "nerdctl" also when it runs finch or nerdctl.lima: see its
// pkg/cluster/internal/providers/nerdctl/provider.go.
func TestKindUnderOtherProviders(t *testing.T) {
	harness.Slow(t)
	harness.Parallel(t)
	for program, provider := range map[string]string{"podman": "podman", "nerdctl": "nerdctl", "finch": "nerdctl"} {
		t.Run(program, func(t *testing.T) {
			script := "touch called\n" +
				harness.FakeExec(map[string]string{"exec --interactive -- " + harness.Worker(): harness.Worker()})
			p := harness.EmptyProject(t).WithPrograms(os.Getenv("PATH"), map[string]string{program: script})
			p = p.WithNodesRewritten(harness.Lab.Cluster.Kubeconfig, "kind://docker/", "kind://"+provider+"/")
			wantRoute(t, harness.Decode[harness.Detection](p.Try("detect", "-o", "json")).Nodes[1].Route,
				"exec ("+program+")")
			if program == "podman" {
				contract{
					user: p, flags: []string{"--via", "exec"}, nodes: []string{harness.Worker()},
					start: pods(harness.Lab.Cluster),
				}.verify(t)
			} else {
				loadsAndStarts(t, p, harness.Lab.Cluster, harness.Worker())
			}
			_, err := os.Stat(p.Path("called"))
			harness.Check(t, err)
		})
	}
}

// On Windows, `multipass exec` takes input only as a console's key events: see multipass's
// src/platform/console/windows_console.cpp. A shell in WSL reaches it as multipass.exe.
func testMultipassOfWindows(t *testing.T, r *replica.Replica) {
	t.Helper()
	const neverReads = `fifo=$(mktemp -u) && mkfifo "$fifo" && exec 0<>"$fifo" && rm "$fifo"` + "\n"
	p := harness.EmptyProject(t).With("KUBECONFIG="+r.Kubeconfig).WithPrograms(os.Getenv("PATH"), map[string]string{
		"multipass.exe": neverReads + harness.FakeVMShell(r, "exec NODE --"),
	})
	loadsAndStarts(t, p, r, r.Nodes[0].Name).WantStatus(0, "reads no piped input")

	// A VM of that name on this machine is not that node, if it has not booted with it.
	bootID := harness.Kubectl(t, r, "get", "node", r.Nodes[0].Name, "--output=jsonpath={.status.nodeInfo.bootID}")
	namesake := p.WithNodesRewritten(r.Kubeconfig, bootID, "another-boot")
	namesake.Refused("not-allowed", "load", namesake.FreshArchive())
}

// In WSL, Rancher Desktop's Linux rdctl looks for Lima, and only rdctl.exe works:
// see its src/go/rdctl/pkg/shell/shell.go.
func testRdctlInWSL(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := harness.EmptyProject(t).With("KUBECONFIG="+r.Kubeconfig).WithPrograms(os.Getenv("PATH"), map[string]string{
		"rdctl":     "echo \"Error: can't find the lima-home directory\" >&2; exit 1",
		"rdctl.exe": harness.FakeVMShell(r, "shell"),
	})
	loadsAndStarts(t, p, r, r.Nodes[0].Name).WantStatus(0, "lima-home")
	wantRoute(t, p.Detect().Nodes[0].Route, "vm (rdctl.exe)")
}

// Its users' `kubectl get nodes -o wide` shows that WSL's kernel calls itself VERSION-microsoft-standard-WSL2.
func testK3sInWSL(t *testing.T, r *replica.Replica) {
	t.Helper()
	node := r.Nodes[0]
	p := harness.EmptyProject(t).WithPrograms(os.Getenv("PATH"), map[string]string{
		"wsl.exe": harness.FakeExec(map[string]string{"--user root --exec": node.Container}),
	})
	kernel := harness.Kubectl(t, r, "get", "node", node.Name, "--output=jsonpath={.status.nodeInfo.kernelVersion}")
	p = p.WithNodesRewritten(r.Kubeconfig, `"`+kernel+`"`, `"6.6.87.2-microsoft-standard-WSL2"`)
	loadsAndStarts(t, p, r, node.Name)
}

// With no ssh on PATH, minikube takes its own client, which asks for a terminal: see its pkg/libmachine/ssh/client.go.
func testMinikubeWithoutSSH(t *testing.T, r *replica.Replica) {
	t.Helper()
	p := harness.EmptyProject(t).With("KUBECONFIG=" + r.Kubeconfig)
	onTerminal := strings.ReplaceAll(harness.FakeVMShell(r, harness.MinikubeSSH(r)),
		`"$@" ;;`, `script --quiet --command "$*" /dev/null ;;`)
	p = p.WithPrograms("", map[string]string{"minikube": "PATH=" + os.Getenv("PATH") + "\n" + onTerminal})
	loadsAndStarts(t, p, r, r.Nodes[0].Name, "--node-engine=unix:///nonexistent", "--stall-timeout=20s").
		WantStatus(0, "no ssh on PATH")
}

// With minikube's driver ssh, `minikube ssh` leads to any machine: see its pkg/minikube/driver/driver.go.
func testMinikubeOnAnotherMachine(t *testing.T, r *replica.Replica) {
	t.Helper()
	profiles := fmt.Sprintf(`{"invalid":[],"valid":[{"Name":%q,"Config":{"Driver":"ssh"}}]}`, r.Name)
	p := harness.EmptyProject(t).With("KUBECONFIG="+r.Kubeconfig).WithPrograms(os.Getenv("PATH"), map[string]string{
		"minikube": `[ "$1 $2" != 'profile list' ] || exec echo '` + profiles + "'\n" +
			harness.FakeVMShell(r, harness.MinikubeSSH(r)),
	})
	load := []string{"load", p.FreshArchive(), "--node-engine=unix:///nonexistent", "--nodes", r.Nodes[0].Name}
	p.Try(load...).WantStatus(1, "driver is ssh", "may be production")
	p.Load(append(load, "--allow-context", r.Context)...).Want(t, "loaded", 1)
}
