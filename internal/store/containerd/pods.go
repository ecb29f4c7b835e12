package containerd

import (
	"bytes"
	"fmt"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
)

// AskForPods asks the containerd at a socket whether it has a container of one of the pods.
func AskForPods(run shell.Run, on machine.Machine, socket string, uids []string) machine.PodAnswer {
	args := []string{"containers", "ls", "--quiet"}
	for _, uid := range uids {
		args = append(args, fmt.Sprintf("labels.%q==%q", machine.PodUIDLabel, uid))
	}
	var listings []shell.Script
	for _, ctr := range ctrsFor(on, socket) {
		listings = append(listings, inNamespace(ctr, socket, Namespace).Script(args...))
	}
	listed, answered := shell.FirstAnswer(run, listings)
	switch {
	case !answered:
		return machine.AskCRIForPods(run, on, socket, uids)
	case len(uids) > 0 && len(bytes.TrimSpace(listed)) > 0:
		return machine.RunsOne
	}
	return machine.RunsNone
}
