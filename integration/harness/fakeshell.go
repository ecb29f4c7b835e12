//go:build linux

package harness

import (
	"fmt"
	"strings"

	"github.com/devload/devload/integration/lab/replica"
)

// FakeExec returns a script that imitates a program such as multipass, which runs commands in a container or VM.
// The script accepts only the keys of the map as its first arguments. It runs the command that follows them with
// `docker exec`, whose arguments are the key's value.
func FakeExec(execArguments map[string]string) string {
	var cases strings.Builder
	for start, arguments := range execArguments {
		fmt.Fprintf(&cases, "'%s '*) shift %d; exec docker exec --interactive %s \"$@\" ;;\n",
			start, len(strings.Fields(start)), arguments)
	}
	return "case $* in\n" + cases.String() + "esac\necho \"$0: unknown command: $*\" >&2\nexit 2\n"
}

// FakeVMShell is [FakeExec] for a replica's nodes. NODE in the arguments stands for the name of any node.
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
