package access

import (
	"context"
	"encoding/json"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/driver/machine"
	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/detect"
)

// whyNotLocal returns nil unless the engine or VM that a route goes through is on another machine.
func (n *Node) whyNotLocal(ctx context.Context, route detect.Route) error {
	name := strings.TrimSuffix(route.Provider, ".exe")
	switch {
	case route.Via == detect.ViaEngine, name == "docker":
		return n.whyEngineIsNotLocal(ctx)
	case name == "podman":
		return whyPodmanIsNotLocal(ctx, route.Provider)
	case name == "minikube":
		return n.whyMinikubeIsNotLocal(ctx, route.Provider)
	}
	return nil
}

func (n *Node) whyEngineIsNotLocal(ctx context.Context) error {
	docker, err := n.cluster.Clients.NodeEngine(ctx)
	if err != nil {
		return elsewhere("%s", err)
	}
	if !isLocalAddress(docker.Host()) {
		return elsewhere("the engine at %s is on another machine", docker.Host())
	}
	return nil
}

func whyPodmanIsNotLocal(ctx context.Context, program string) error {
	address, err := engine.PodmanService(ctx, program)
	if err != nil {
		return elsewhere("%s", err)
	}
	if !isLocalAddress(address) {
		return elsewhere("podman's connection leads to another machine")
	}
	return nil
}

// whyMinikubeIsNotLocal asks for the profile's driver, since `minikube ssh` leads wherever that does.
// A minikube that cannot read its profile opens no shell either, so a missing answer is no reason to refuse.
func (n *Node) whyMinikubeIsNotLocal(ctx context.Context, program string) error {
	var profiles struct {
		Valid []struct {
			Name   string
			Config struct{ Driver string }
		}
	}
	listed, _ := shell.Output(ctx, program, "profile", "list", "--output=json", "--light")
	_ = json.Unmarshal(listed, &profiles)
	for _, profile := range profiles.Valid {
		if profile.Name != n.cluster.Detected.Name {
			continue
		}
		driver := profile.Config.Driver
		switch {
		case driver == "ssh", driver == "generic":
			return elsewhere("minikube's driver is %s, so the node is another machine", driver)
		case driver == "podman" && os.Getenv("MINIKUBE_ACTIVE_PODMAN") == "":
			return whyPodmanIsNotLocal(ctx, "podman")
		case driver == "docker" && os.Getenv("MINIKUBE_ACTIVE_DOCKERD") == "":
			return n.whyEngineIsNotLocal(ctx)
		case driver == "docker" && !isLocalAddress(os.Getenv("MINIKUBE_EXISTING_DOCKER_HOST")):
			// After `minikube docker-env`, the user's engine is the node's own.
			// The variable names the engine that runs the node.
			return elsewhere("the engine that runs minikube is on another machine")
		}
	}
	return nil
}

// isLocalAddress takes an engine's address, as DOCKER_HOST spells it. Empty means the default socket.
func isLocalAddress(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil || !slices.Contains([]string{"tcp", "http", "https", "ssh"}, parsed.Scheme) {
		return true // A socket or a named pipe.
	}
	host := strings.ToLower(parsed.Hostname())
	hostname, _ := os.Hostname()
	// The last two names are what a container, such as a dev container, calls the machine that it runs on.
	ownNames := []string{"localhost", strings.ToLower(hostname), "host.docker.internal", "host.containers.internal"}
	if os.Getenv("CI") != "" {
		ownNames = append(ownNames, "docker") // Docker's image expects a job's own engine under this name.
	}
	ip := net.ParseIP(host)
	isOwnIP := ip.IsLoopback() || ip.IsUnspecified() || machine.HasAddress([]string{host})
	return isOwnIP || slices.Contains(ownNames, host)
}
