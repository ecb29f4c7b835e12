package engine

import (
	"context"
	"debug/buildinfo"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/devload/devload/internal/base/problem"
)

const namespaceVariable = "CONTAINERD_NAMESPACE"

// Nerdctl is a containerd that nerdctl drives, or a wrapper that runs nerdctl in a virtual machine.
//
// A wrapper may not see this machine's files and variables, so only arguments and streams are used to talk to it.
// It lists the images once: connect again to see a change.
type Nerdctl struct {
	kind kind
	// namespace is the one that the user chose, if any.
	namespace string
	// searched are the namespaces that may hold an image. An empty one is whichever nerdctl is set to.
	searched []string
	// passedOver are the programs that were tried first, and did not answer.
	passedOver []string

	listOnce sync.Once
	listed   []listedImage
	listErr  error
}

func firstNerdctl(ctx context.Context, kinds []kind) (Local, error) {
	var failures []error
	var passedOver []string
	for _, each := range kinds {
		nerdctl := &Nerdctl{kind: each, namespace: os.Getenv(namespaceVariable), passedOver: passedOver}
		err := nerdctl.findNamespaces(ctx)
		if err == nil {
			return nerdctl, nil
		}
		failures = append(failures, nerdctl.unreachable(err))
		passedOver = append(passedOver, nerdctl.Name())
	}
	return nil, errors.Join(failures...)
}

// findNamespaces also proves that containerd answers.
func (n *Nerdctl) findNamespaces(ctx context.Context) error {
	// Finch passes on only some of nerdctl's commands, and `namespace` is not among them.
	if n.kind == finchKind {
		n.searched = []string{n.namespace}
		_, err := query(ctx, n.Command("info")...)
		return err
	}
	output, err := query(ctx, n.Command("namespace ls", "--quiet")...)
	n.searched = strings.Fields(string(output))
	if n.namespace != "" {
		n.searched = []string{n.namespace}
	}
	return err
}

func (n *Nerdctl) unreachable(err error) error {
	if errors.Is(err, exec.ErrNotFound) {
		return problem.EngineUnreachable.Errorf("%s is not on PATH; install it, or unset %s", n.kind, kindVariable)
	}
	return problem.EngineUnreachable.Errorf("%s does not answer: %w; start it, and check `%[1]s info`", n.Name(), err)
}

// Name is the command as the user types it.
func (n *Nerdctl) Name() string {
	if n.kind == colimaKind {
		return "colima nerdctl"
	}
	return string(n.kind)
}

// Command returns the words that run one of nerdctl's commands, such as "image ls", in the user's namespace.
func (n *Nerdctl) Command(command string, args ...string) []string {
	return n.commandIn(n.namespace, command, args...)
}

// commandIn gives the namespace as a flag, since Rancher Desktop and Finch do not pass the variable on.
// The flag follows the command, since Finch takes none before it.
func (n *Nerdctl) commandIn(namespace, command string, args ...string) []string {
	words := []string{string(n.kind)}
	if n.kind == colimaKind {
		words = append(words, "nerdctl", "--")
	}
	words = append(words, strings.Fields(command)...)
	if namespace != "" {
		words = append(words, "--namespace="+namespace)
	}
	return slices.Concat(words, args)
}

// SeesEnvironment reports whether the program is nerdctl itself. A wrapper may keep this process's variables from it.
func (n *Nerdctl) SeesEnvironment() bool {
	path, err := exec.LookPath(string(n.kind))
	if err != nil {
		return false
	}
	info, err := buildinfo.ReadFile(path)
	return err == nil && strings.HasPrefix(info.Path, "github.com/containerd/nerdctl")
}

// FallbackWarning returns a warning if this engine was taken only because another did not answer,
// and otherwise nothing.
func (n *Nerdctl) FallbackWarning() string {
	if len(n.passedOver) == 0 {
		return ""
	}
	return "using " + n.Name() + ", since " + strings.Join(n.passedOver, " and ") + " did not answer; " +
		"if that is what you want, set " + kindVariable + "=" + string(n.kind)
}

// Close implements Local. There is no connection to release.
func (*Nerdctl) Close() {}
