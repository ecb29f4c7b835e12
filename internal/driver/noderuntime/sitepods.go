package noderuntime

import (
	"bytes"
	"fmt"
	"slices"

	reach "github.com/devload/devload/internal/driver/shell"
)

// PodUIDLabel is on every container that a kubelet starts.
const PodUIDLabel = "io.kubernetes.pod.uid"

// RunsAnyPod reports whether containerd, or else the engine program, has a container of one of the pods.
func (s Site) RunsAnyPod(run Run, engineProgram string, uids []string) bool {
	if len(uids) == 0 {
		return false
	}
	return slices.ContainsFunc(s.Sockets, func(socket string) bool {
		_, runs := s.AskForPods(run, engineProgram, socket, uids)
		return runs
	})
}

// AskForPods reports whether the runtime at a socket answers, and whether it has a container of one of the pods.
func (s Site) AskForPods(run Run, engineProgram, socket string, uids []string) (answers, runs bool) {
	s.Socket = socket
	if engineProgram == "" {
		listed, answered := firstAnswer(run, s.ctrListings(uids))
		if answered {
			return true, len(uids) > 0 && len(bytes.TrimSpace(listed)) > 0
		}
	}
	listed, answered := firstAnswer(run, s.uidListings(engineProgram))
	return answered, slices.ContainsFunc(uids, func(uid string) bool { return bytes.Contains(listed, []byte(uid)) })
}

// ctrListings print the containers of these pods.
func (s Site) ctrListings(uids []string) (scripts []reach.Script) {
	args := []string{"containers", "ls", "--quiet"}
	for _, uid := range uids {
		args = append(args, fmt.Sprintf("labels.%q==%q", PodUIDLabel, uid))
	}
	for _, ctr := range s.ctrs() {
		scripts = append(scripts, ctrScript(ctr, s.Socket, Namespace, args...))
	}
	return scripts
}

// uidListings print the UIDs of all pods, among other text.
func (s Site) uidListings(engineProgram string) (scripts []reach.Script) {
	docker := s.program("docker")
	if engineProgram == "docker" && docker != nil {
		list := []string{"--host", "unix://" + s.Socket, "ps", "--all", "--format", `{{.Label "` + PodUIDLabel + `"}}`}
		return []reach.Script{reach.Command(slices.Concat(docker, list)...)}
	}
	for _, crictl := range s.crictls() {
		scripts = append(scripts, crictlScript(crictl, s.Socket, "pods", "--output", "json"))
	}
	return scripts
}

func firstAnswer(run Run, scripts []reach.Script) (output []byte, answered bool) {
	for _, script := range scripts {
		output, err := run(script)
		if err == nil {
			return output, true
		}
	}
	return nil, false
}
