package noderuntime

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	reach "github.com/devload/devload/internal/driver/shell"
)

// Tools says where a node's containerd is, and which programs there may speak to it.
type Tools struct {
	Socket string
	// Version is ctr's, if it is known without asking.
	Version string

	ctrs, crictls [][]string // The words that start each, likeliest first.
	perl          []string   // None if the node lacks it.
	privileged    func(reach.Script) reach.Script
}

// Tools lists the node's programs. Whether one of them works shows only when it is tried.
func (s Site) Tools() (Tools, error) {
	if s.Socket == "" {
		return Tools{}, errors.New("containerd's socket is not there; check that the node's container runtime runs")
	}
	return Tools{Socket: s.Socket, ctrs: s.ctrs(), crictls: s.crictls(), perl: s.program("perl"), privileged: s.Privileged}, nil
}

// ctrs has the ctr that came with this containerd before that of another on the same machine.
func (s Site) ctrs() [][]string {
	var own string
	switch {
	case strings.Contains(s.Socket, "/k3s/") && path.Dir(s.programs["ctr"]) == path.Dir(s.programs["k3s"]):
		own = "ctr" // It is a link to k3s. In k3s's container image only the link works, and `k3s ctr` fails.
	case strings.Contains(s.Socket, "/k3s/"):
		own = "k3s ctr"
	case strings.Contains(s.Socket, "/k0s/"):
		own = "k0s ctr"
	case strings.Contains(s.Socket, "/microk8s/"):
		own = microK8sCtr
	default:
		own = "ctr"
	}
	others := slices.DeleteFunc([]string{"ctr", "k3s ctr", "k0s ctr", microK8sCtr}, func(command string) bool { return command == own })
	return s.available(append([]string{own}, others...)...)
}

func (s Site) crictls() [][]string { return s.available("crictl", "k3s crictl") }

// available returns the words that start those of the commands that the node has.
func (s Site) available(commands ...string) (found [][]string) {
	for _, command := range commands {
		words := s.program(command)
		if words != nil {
			found = append(found, words)
		}
	}
	return found
}

// program returns the words that start a command such as "k3s ctr", or none if the node lacks it.
func (s Site) program(command string) []string {
	words := strings.Fields(command)
	if s.programs[words[0]] == "" {
		return nil
	}
	return slices.Concat(s.sudo, []string{s.programs[words[0]]}, words[1:])
}

func ctrScript(ctr []string, socket, namespace string, args ...string) reach.Script {
	return reach.Command(slices.Concat(ctr, []string{"--address", socket, "--namespace", namespace}, args)...)
}

func crictlScript(crictl []string, socket string, args ...string) reach.Script {
	endpoint := "unix://" + socket
	options := []string{"--runtime-endpoint", endpoint, "--image-endpoint", endpoint, "--timeout", "20s"}
	return reach.Command(slices.Concat(crictl, options, args)...)
}

// Connect takes the first ctr and the first crictl that answer, and learns CRI's snapshotter from
// their answers. note is told of each program that is passed over. Later calls do nothing.
func (c *Ctr) Connect(ctx context.Context, note func(text string)) error {
	if c.snapshotter != "" {
		return nil
	}
	plugins, err := c.findCtr(ctx, note)
	if err != nil {
		return err
	}
	if !servesCRI(plugins) {
		return fmt.Errorf("the containerd at %s does not serve CRI, so no kubelet uses it; check that the node's container runtime runs", c.tools.Socket)
	}
	imageFolder, err := c.findCrictl(ctx, note)
	if err != nil {
		return err
	}
	c.snapshotter = snapshotterAt(imageFolder, plugins)
	if c.snapshotter == "" {
		c.snapshotter, err = c.snapshotterInUse(ctx)
	}
	return err
}

func (c *Ctr) findCtr(ctx context.Context, note func(string)) ([]plugin, error) {
	if len(c.tools.ctrs) == 0 {
		return nil, errors.New("the node has no ctr program; install the one that comes with its containerd, or use `devload load --via registry`")
	}
	var failures []error
	for _, ctr := range c.tools.ctrs {
		script := ctrScript(ctr, c.tools.Socket, Namespace, append([]string{"plugins", "ls", "--detailed"}, pluginFilters()...)...)
		listed, err := c.run(ctx, "try "+string(reach.Command(ctr...)), script)
		if err == nil {
			c.ctrWords = ctr
			return parsePlugins(string(listed)), nil
		}
		if !scriptFailed(err) {
			return nil, err
		}
		note(err.Error())
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// findCrictl returns the folder that CRI keeps its images in. With no crictl that answers it returns
// nothing, and ctr does all the work.
func (c *Ctr) findCrictl(ctx context.Context, note func(string)) (imageFolder string, _ error) {
	for _, crictl := range c.tools.crictls {
		info, err := c.run(ctx, "try "+string(reach.Command(crictl...)), crictlScript(crictl, c.tools.Socket, "imagefsinfo"))
		if err == nil {
			c.crictlWords = crictl
			return imageFolderOf(info), nil
		}
		if !scriptFailed(err) {
			return "", err
		}
		note(err.Error())
	}
	return "", nil
}
