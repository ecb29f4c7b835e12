package containerd

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
)

// OpenCtr takes the first ctr and the first crictl that answer, and learns CRI's snapshotter from their answers.
func OpenCtr(ctx context.Context, sh shell.Runner, on machine.Machine, options Options) (*Ctr, error) {
	if on.Socket == "" {
		return nil, errNoSocket
	}
	c := &Ctr{shell: sh, machine: on, version: options.CtrVersion}
	plugins, err := c.findCtr(ctx, options)
	if err != nil {
		return nil, err
	}
	if !servesCRI(plugins) {
		return nil, fmt.Errorf("the containerd at %s does not serve CRI, so no kubelet uses it; "+
			"check that the node's container runtime runs", on.Socket)
	}
	imageFolder, err := c.findCrictl(ctx, options)
	if err != nil {
		return nil, err
	}
	c.snapshotter = snapshotterAt(imageFolder, plugins)
	if c.snapshotter != "" {
		return c, nil
	}
	c.snapshotter, err = c.snapshotterInUse(ctx)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// ctrsFor lists a machine's ctr programs. The one that came with the containerd at the socket is first.
func ctrsFor(on machine.Machine, socket string) []machine.Program {
	own := ownCtr(on, socket)
	all := []string{"ctr", "k3s ctr", "k0s ctr", machine.MicroK8sCtr}
	others := slices.DeleteFunc(all, func(command string) bool { return command == own })
	return on.Programs(append([]string{own}, others...)...)
}

func ownCtr(on machine.Machine, socket string) string {
	isK3s := strings.Contains(socket, "/k3s/")
	switch {
	case isK3s && path.Dir(on.PathOf("ctr")) == path.Dir(on.PathOf("k3s")):
		return "ctr" // It is a link to k3s. In k3s's container image only the link works, and `k3s ctr` fails.
	case isK3s:
		return "k3s ctr"
	case strings.Contains(socket, "/k0s/"):
		return "k0s ctr"
	case strings.Contains(socket, "/microk8s/"):
		return machine.MicroK8sCtr
	}
	return "ctr"
}

// findCtr returns containerd's plugins, as the first ctr that answers lists them.
func (c *Ctr) findCtr(ctx context.Context, options Options) ([]plugin, error) {
	candidates := ctrsFor(c.machine, c.machine.Socket)
	if len(candidates) == 0 {
		return nil, errors.New("the node has no ctr program; " +
			"install the one that comes with its containerd, or use `devload load --via registry`")
	}
	args := append([]string{"plugins", "ls", "--detailed"}, pluginFilters()...)
	var failures []error
	for _, ctr := range candidates {
		script := inNamespace(ctr, c.machine.Socket, Namespace).Script(args...)
		listed, err := c.run(ctx, "try "+string(ctr.Script()), script)
		if err == nil {
			c.program = ctr
			return parsePlugins(listed), nil
		}
		if !shell.IsExit(err) {
			return nil, err
		}
		options.detailf(ctx, "%s", err)
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// findCrictl returns the folder that CRI keeps its images in. With no crictl that answers it returns
// nothing, and ctr does all the work.
func (c *Ctr) findCrictl(ctx context.Context, options Options) (imageFolder string, _ error) {
	for _, candidate := range c.machine.Crictls() {
		crictl := machine.AtCRISocket(candidate, c.machine.Socket)
		info, err := c.run(ctx, "try "+string(candidate.Script()), crictl.Script("imagefsinfo"))
		if err == nil {
			c.crictl = crictl
			return imageFolderOf(info), nil
		}
		if !shell.IsExit(err) {
			return "", err
		}
		options.detailf(ctx, "%s", err)
	}
	return "", nil
}
