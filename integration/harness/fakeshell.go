//go:build integration

package harness

import (
	"fmt"
	"strings"

	"github.com/devload/devload/integration/lab/replica"
)

// A stand-in for a program that leads into a container or VM takes only the expected
// arguments, and runs the command that follows them with `docker exec`.

// FakeExec maps the arguments before the command to those of `docker exec`.
func FakeExec(execArguments map[string]string) string {
	var cases strings.Builder
	for start, arguments := range execArguments {
		fmt.Fprintf(&cases, "'%s '*) shift %d; exec docker exec --interactive %s \"$@\" ;;\n",
			start, len(strings.Fields(start)), arguments)
	}
	return "case $* in\n" + cases.String() + "esac\necho \"$0: unknown command: $*\" >&2\nexit 2\n"
}

// FakeVMShell has each node in place of NODE in the arguments.
func FakeVMShell(r *replica.Replica, arguments string) string {
	shells := map[string]string{}
	for _, node := range r.Nodes {
		shell := strings.Replace(arguments, "NODE", node.Name, 1)
		shells[shell] = "--user " + string(replica.Admin) + " " + node.Container
	}
	return FakeExec(shells)
}

// MinikubeSSH is the start of the arguments with which devload runs a command on a minikube node.
func MinikubeSSH(r *replica.Replica) string {
	return "ssh --profile " + r.Name + " --node NODE --native-ssh=false --"
}
