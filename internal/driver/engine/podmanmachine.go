package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
)

// podmanConnection is an entry of `podman system connection list`.
// Each machine has two: NAME to its user's store, and NAME-root to root's.
type podmanConnection struct {
	Name    string
	URI     string
	Default bool
}

func (c podmanConnection) isRootful() bool {
	return strings.HasSuffix(c.URI, "/run/podman/podman.sock")
}

func (c podmanConnection) machineName() string {
	if c.isRootful() {
		return strings.TrimSuffix(c.Name, "-root")
	}
	return c.Name
}

// podmanMachine is an entry of `podman machine inspect`.
type podmanMachine struct {
	State          string
	Rootful        *bool // Old releases leave it out.
	ConnectionInfo struct {
		PodmanSocket, PodmanPipe struct{ Path string }
	}
}

// machineAddress finds the service of the machine that the podman command uses.
// Another machine will not do, even if it runs: it has other images, and `podman build` would not build there.
func machineAddress(ctx context.Context) (string, error) {
	connection, err := currentConnection(ctx, "podman")
	if err != nil {
		return "", err
	}
	name := connection.machineName()
	machines, err := askPodman[podmanMachine](ctx, "podman", "machine", "inspect", name)
	if err != nil {
		return "", fmt.Errorf("podman's connection %s leads to no machine here: %w; "+
			"choose another with `podman system connection default`, or set DOCKER_HOST", connection.Name, err)
	}
	if len(machines) != 1 {
		return "", fmt.Errorf("podman describes %d machines as %s; set DOCKER_HOST to its socket", len(machines), name)
	}
	machine := machines[0]
	pipe := machine.ConnectionInfo.PodmanPipe.Path
	socket := machine.ConnectionInfo.PodmanSocket.Path
	switch {
	case machine.State == "starting":
		return "", fmt.Errorf("podman's machine %s is still starting; try again when it is up", name)
	case machine.State != "running":
		return "", fmt.Errorf("podman's machine %s is %s; run `podman machine start %[1]s`, "+
			"or choose another with `podman system connection default`", name, machine.State)
	case machine.Rootful != nil && *machine.Rootful != connection.isRootful():
		return "", fmt.Errorf("podman's connection %s and the socket of its machine lead to different users' images; "+
			"run `podman machine set --rootful=%t %s`, and restart it", connection.Name, connection.isRootful(), name)
	case pipe != "":
		return "npipe://" + strings.ReplaceAll(pipe, `\`, "/"), nil
	case socket != "":
		return "unix://" + socket, nil
	}
	return "", fmt.Errorf("podman's machine %s has no socket; "+
		"set DOCKER_HOST to what `podman machine start` prints", name)
}

// PodmanService returns the address of the service that a podman program talks to, or nothing if it needs none.
func PodmanService(ctx context.Context, program string) (string, error) {
	if os.Getenv("CONTAINER_CONNECTION") == "" {
		host := os.Getenv("CONTAINER_HOST")
		// On Linux, podman works on this machine unless a variable says otherwise.
		if host != "" || (runtime.GOOS == "linux" && program == "podman") {
			return host, nil
		}
	}
	connection, err := currentConnection(ctx, program)
	return connection.URI, err
}

// currentConnection chooses as podman does: CONTAINER_CONNECTION, then CONTAINER_HOST, then the default.
func currentConnection(ctx context.Context, program string) (podmanConnection, error) {
	connections, err := askPodman[podmanConnection](ctx, program, "system", "connection", "list", "--format=json")
	if err != nil {
		return podmanConnection{}, fmt.Errorf("list podman's connections: %w; check `podman info`", err)
	}
	name := os.Getenv("CONTAINER_CONNECTION")
	host := os.Getenv("CONTAINER_HOST")
	at := slices.IndexFunc(connections, func(c podmanConnection) bool {
		switch {
		case name != "":
			return c.Name == name
		case host != "":
			return c.URI == host
		}
		return c.Default
	})
	switch {
	case at >= 0:
		return connections[at], nil
	case name != "" || host != "":
		return podmanConnection{}, errors.New(
			"CONTAINER_CONNECTION or CONTAINER_HOST names none of podman's machines; unset it, or set DOCKER_HOST")
	}
	return podmanConnection{}, fmt.Errorf("%w: it has no machine; run `podman machine init --now`", errNoPodman)
}

func askPodman[Entry any](ctx context.Context, words ...string) ([]Entry, error) {
	output, err := query(ctx, words...)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	err = json.Unmarshal(output, &entries)
	return entries, err
}
