package loaders

import (
	"context"
	"encoding/json"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/devload/devload/internal/kube"
	"github.com/devload/devload/internal/problem"
	"github.com/devload/devload/internal/reach"
	"github.com/devload/devload/pkg/detect"
)

// place is where a node is, as far as that can be proved.
type place int

const (
	farAway place = iota
	near          // This machine, or in its engine or its VM.
	stopped       // Its container here does not run, so it proves nothing either way.
)

// locate also says, of a node that is not near, why each route failed to show that it is.
func (n *node) locate(ctx context.Context) (place, routeFailures) {
	if n.isThisMachine() || n.isNear.Load() || n.answersInLocalVM(ctx) {
		return near, nil
	}
	var failures routeFailures
	for _, route := range n.Routes {
		if route.OnRequest || route.Via == detect.ViaSSH || route.Via == detect.ViaPod {
			continue
		}
		err := n.proveNear(ctx, route)
		if err == nil {
			n.isNear.Store(true)
			return near, nil
		}
		failures = failures.with(route, err)
		if problem.CodeOf(err) == problem.NodeFailed {
			return stopped, failures
		}
	}
	return farAway, failures
}

func (n *node) proveNear(ctx context.Context, route detect.Route) error {
	ctx, watch := n.loader.watch(ctx)
	defer watch.stop()
	if route.Via == detect.ViaLocal {
		return errNotThisMachine
	}
	if err := n.whyNotLocal(ctx, route); err != nil {
		return err
	}
	if route.Via == detect.ViaEngine {
		_, err := n.openSharedEngine(ctx)
		return err
	}
	opened, err := n.openShell(ctx, &route)
	if err == nil {
		opened.Close()
	}
	return err
}

// answersInLocalVM proves that the node is a VM of this machine with one command that reads
// no input and prints little. That works also where the VM's program cannot carry a stream.
func (n *node) answersInLocalVM(ctx context.Context) bool {
	ctx, watch := n.loader.watch(ctx)
	defer watch.stop()
	for _, route := range n.Routes {
		if route.Via != detect.ViaVM {
			continue
		}
		for _, program := range programsOnPath(route.Provider) {
			if n.isBootedAs(ctx, runInVM(ctx, route, program)) && n.whyNotLocal(ctx, withProgram(route, program)) == nil {
				n.isNear.Store(true)
				return true
			}
		}
	}
	return false
}

// runInVM returns the VM's boot ID and host name, or nothing. Its words need no quotes, which not every such program keeps.
func runInVM(ctx context.Context, route detect.Route, program string) []string {
	beforeShell := route.Command[1 : len(route.Command)-1]
	args := slices.Concat(beforeShell, []string{"cat", "/proc/sys/kernel/random/boot_id", "/proc/sys/kernel/hostname"})
	said, _ := reach.Output(ctx, program, args...) // The route's own failure tells why.
	return strings.Fields(string(said))
}

// isBootedAs goes by the boot ID, which a kernel draws at random and its kubelet reports.
func (n *node) isBootedAs(ctx context.Context, answer []string) bool {
	if len(answer) != 2 || !reach.SameHost(answer[1], n.Hostname) {
		return false
	}
	api, err := n.loader.host.api()
	if err != nil {
		return false
	}
	object, err := kube.Nodes.Get(ctx, api, "", n.Name)
	return err == nil && object.Status.NodeInfo.BootID == answer[0]
}

// whyNotLocal returns nil unless the engine or VM that a route goes through is on another machine.
func (n *node) whyNotLocal(ctx context.Context, route detect.Route) error {
	switch {
	case route.Via == detect.ViaEngine, route.Provider == "docker":
		return n.whyEngineIsNotLocal(ctx)
	case route.Provider == "podman" && !isLocalAddress(os.Getenv("CONTAINER_HOST")):
		return elsewhere("CONTAINER_HOST names a podman on another machine")
	case strings.TrimSuffix(route.Provider, ".exe") == "minikube":
		return n.whyMinikubeIsNotLocal(ctx, route.Provider)
	}
	return nil
}

func (n *node) whyEngineIsNotLocal(ctx context.Context) error {
	docker, err := n.loader.host.engine(ctx)
	if err != nil {
		return elsewhere("%s", err)
	}
	if !isLocalAddress(docker.Host()) {
		return elsewhere("the engine at %s is on another machine", docker.Host())
	}
	return nil
}

// isLocalAddress takes an engine's address, as DOCKER_HOST spells it. Empty means the default socket.
func isLocalAddress(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil || !slices.Contains([]string{"tcp", "http", "https", "ssh"}, parsed.Scheme) {
		return true // A socket or a named pipe.
	}
	host := parsed.Hostname()
	// CI jobs reach the engine that was started for them under the name that Docker's own image expects.
	ofThisJob := host == "docker" && os.Getenv("CI") != ""
	hostname, _ := os.Hostname()
	isOwnName := host == "localhost" || reach.SameHost(host, hostname)
	ip := net.ParseIP(host)
	return ofThisJob || isOwnName || ip.IsLoopback() || ip.IsUnspecified() || reach.HasAddress([]string{host})
}

// whyMinikubeIsNotLocal asks for the profile's driver, since `minikube ssh` leads wherever that does.
func (n *node) whyMinikubeIsNotLocal(ctx context.Context, program string) error {
	var profiles struct {
		Valid []struct {
			Name   string
			Config struct{ Driver string }
		}
	}
	listed, _ := reach.Output(ctx, program, "profile", "list", "--output=json", "--light")
	_ = json.Unmarshal(listed, &profiles) // With no answer, the driver is one of the usual, which are local.
	for _, profile := range profiles.Valid {
		switch driver := profile.Config.Driver; {
		case profile.Name != n.loader.cluster.Name:
		case driver == "ssh", driver == "generic":
			return elsewhere("minikube's driver is %s, so the node is another machine", driver)
		case driver == "docker" && os.Getenv("MINIKUBE_ACTIVE_DOCKERD") == "":
			// After `minikube docker-env`, the user's engine is the node's own, and not the one that runs the node.
			return n.whyEngineIsNotLocal(ctx)
		}
	}
	return nil
}
