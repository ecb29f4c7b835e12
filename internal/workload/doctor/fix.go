package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/workload/nodestate"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// devload is a command line that reaches this cluster's nodes as doctor did.
func (e *exam) devload(args ...string) string {
	target := []string{"--context", e.Cluster.Context}
	if e.Cluster.Context == "" {
		target = []string{"--cluster", fmt.Sprintf("%s/%s", e.Cluster.Type, e.Cluster.Name)}
	}
	return string(shell.Command(slices.Concat([]string{"devload"}, args, e.kubeconfig(), target, e.AccessFlags)...))
}

func (e *exam) kubeconfig() []string {
	if e.Cluster.Kubeconfig == "" {
		return nil
	}
	return []string{"--kubeconfig", e.Cluster.Kubeconfig}
}

// load is the command that puts this machine's image of that name on the nodes.
func (e *exam) load(name image.Name, flags ...string) string {
	source := e.Local.Source(name)
	if source != name.Short() {
		flags = append([]string{"--as", name.Short()}, flags...)
	}
	return e.devload(slices.Concat([]string{"load", source}, flags)...)
}

// loadForPod is the fix for a pod whose image is on this machine, and not on its node.
func (e *exam) loadForPod(ctx context.Context, c podCase) string {
	if c.name.Tag() != "" || e.detected(c.pod.Spec.NodeName).Runtime == detect.Containerd {
		return e.thenNoPull(c, e.load(c.name))
	}
	// Only containerd can be given a name with a digest. The content reference means the same image.
	ref := e.Local.Find(ctx, c.name).Ref()
	return e.devload("load", e.Local.Source(c.name), "--as", ref.Short()) + "\n" + e.useImage(c, ref)
}

// build is the command that makes the pod's image anew.
// No build can take a content reference or a digest as its name, so for such a pod the command also rolls out.
func (e *exam) build(c podCase, flags ...string) string {
	if c.name.IsRef() || c.name.Tag() == "" {
		flags = append(flags, "--load", "--rollout", "-n", c.pod.Namespace)
		return e.devload(append([]string{"build"}, flags...)...)
	}
	return e.devload(slices.Concat([]string{"build", "--as", c.name.Short()}, flags, []string{"--load"})...)
}

// comment marks every line, since a name from the cluster could hold a line break and so become a command.
func comment(text string) string { return "# " + strings.ReplaceAll(text, "\n", "\n# ") }

// onNode is a command line that runs a script on the node as root.
// Where no command opens a shell there, it is a comment.
func onNode(node nodestate.Examination, script string) string {
	if node.Shell == "" {
		return comment(fmt.Sprintf("as root on %s: %s", node.Node, script))
	}
	return "echo " + string(shell.Command(script)) + " | " + node.Shell
}

func ctr(node nodestate.Examination, namespace string, args ...string) string {
	return node.Ctr + " " + string(shell.Command(append([]string{"-n", namespace, "images"}, args...)...))
}

// export writes an image to standard output. Where ctr has --local it is used, since
// that leaves out the transfer service, whose stream may end before its last bytes.
func export(node nodestate.Examination, namespace, name string) string {
	command := ctr(node, namespace, "export")
	return command + " $(" + command + " --help | grep -o -m1 -e --local) - " + string(shell.Command(name))
}
