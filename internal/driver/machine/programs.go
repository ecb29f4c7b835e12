package machine

import (
	"bytes"
	"slices"
	"strings"

	"github.com/devload/devload/internal/driver/shell"
)

// Program is the command line that starts a program on a node.
type Program []string

// Script returns a script that runs the program with these arguments.
func (p Program) Script(args ...string) shell.Script {
	return shell.Command(p.With(args...)...)
}

// With returns the program with more arguments.
func (p Program) With(args ...string) Program {
	return slices.Concat(p, args)
}

// PathOf returns the path of a program, or "" if the machine lacks it.
func (m Machine) PathOf(name string) string { return m.programs[name] }

// Program returns a command such as "k3s ctr", with the rights that the runtime needs.
// It returns nil if the machine lacks the program.
func (m Machine) Program(command string) Program {
	words := strings.Fields(command)
	words[0] = m.programs[words[0]]
	switch {
	case words[0] == "":
		return nil
	case m.needsSudo:
		return slices.Concat(sudo, words)
	}
	return words
}

// RootProgram is like Program, but the program runs as root.
func (m Machine) RootProgram(command string) Program {
	m.needsSudo = m.needsSudo || !m.isRoot
	return m.Program(command)
}

// Programs returns the commands that the machine has. They may still fail when they are run.
func (m Machine) Programs(commands ...string) []Program {
	var found []Program
	for _, command := range commands {
		program := m.Program(command)
		if program != nil {
			found = append(found, program)
		}
	}
	return found
}

// Crictls lists the machine's crictl programs, likeliest first.
func (m Machine) Crictls() []Program { return m.Programs("crictl", "k3s crictl") }

// AtCRISocket points a crictl at a runtime.
func AtCRISocket(crictl Program, socket string) Program {
	endpoint := "unix://" + socket
	return crictl.With("--runtime-endpoint", endpoint, "--image-endpoint", endpoint, "--timeout", "20s")
}

// PodUIDLabel is on every container that a kubelet starts.
const PodUIDLabel = "io.kubernetes.pod.uid"

// PodAnswer is what the runtime at a socket says when it is asked for a node's pods.
type PodAnswer int

// The answers.
const (
	NoAnswer PodAnswer = iota
	RunsNone
	RunsOne
)

// AskCRIForPods asks the runtime at a socket, through crictl, whether it runs one of the pods.
func AskCRIForPods(run shell.Run, on Machine, socket string, uids []string) PodAnswer {
	var listings []shell.Script
	for _, crictl := range on.Crictls() {
		listings = append(listings, AtCRISocket(crictl, socket).Script("pods", "--output", "json"))
	}
	return FindPods(run, listings, uids)
}

// FindPods looks for the UIDs in the output of the first listing that succeeds.
func FindPods(run shell.Run, listings []shell.Script, uids []string) PodAnswer {
	listed, answered := shell.FirstAnswer(run, listings)
	switch {
	case !answered:
		return NoAnswer
	case slices.ContainsFunc(uids, func(uid string) bool { return bytes.Contains(listed, []byte(uid)) }):
		return RunsOne
	}
	return RunsNone
}
