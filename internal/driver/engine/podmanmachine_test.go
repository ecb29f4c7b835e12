//go:build unix

package engine

import (
	"fmt"
	"strings"
	"testing"
)

// podmanScript answers as podman does on macOS and Windows. The shapes come from containers/podman:
// cmd/podman/system/connection/list.go, pkg/machine/connection/add.go, and InspectInfo in pkg/machine/config.go.
func podmanScript(defaultConnection string) string {
	var connections []string
	var machines strings.Builder
	for port, machine := range []struct {
		name, state, pipe string
		rootful           bool
	}{
		{"podman-machine-default", "stopped", "null", false},
		{"work", "running", "null", false},
		{"big", "running", "null", true},
		{"slow", "starting", "null", false},
		{"windows", "running", `{"Path": "\\\\.\\pipe\\podman-windows"}`, false},
	} {
		for name, uri := range map[string]string{
			machine.name:           fmt.Sprintf("ssh://core@127.0.0.1:%d/run/user/501/podman/podman.sock", port+1),
			machine.name + "-root": fmt.Sprintf("ssh://root@127.0.0.1:%d/run/podman/podman.sock", port+1),
		} {
			connections = append(connections,
				fmt.Sprintf(`{"Name": %q, "URI": %q, "IsMachine": true, "Default": %t}`,
					name, uri, name == defaultConnection))
		}
		fmt.Fprintf(&machines, `"machine inspect %s") printf %%s '[{"Name": %[1]q, "State": %q, "Rootful": %t,
			"ConnectionInfo": {"PodmanSocket": {"Path": "/T/podman/%[1]s-api.sock"}, "PodmanPipe": %[4]s}}]' ;;`+"\n",
			machine.name, machine.state, machine.rootful, machine.pipe)
	}
	connections = append(connections, `{"Name": "server", "URI": "ssh://me@server.invalid/s", "Default": false}`)
	return `case "$*" in
		"system connection list --format=json") echo '[` + strings.Join(connections, ",") + `]' ;;
		` + machines.String() + `
		*) echo '[]'; echo "Error: $3: VM does not exist" >&2; exit 125 ;;
	esac`
}

func TestPodmanMachine(t *testing.T) {
	for name, each := range map[string]struct{ defaultConnection, variable, value, want string }{
		"one of several": {defaultConnection: "work", want: "unix:///T/podman/work-api.sock"},
		"rootful":        {defaultConnection: "big-root", want: "unix:///T/podman/big-api.sock"},
		"pipe":           {defaultConnection: "windows", want: "npipe:////./pipe/podman-windows"},
		"stopped": {
			defaultConnection: "podman-machine-default", want: "is stopped; run `podman machine start podman-",
		},
		"starting":       {defaultConnection: "slow", want: "still starting"},
		"another user's": {defaultConnection: "work-root", want: "`podman machine set --rootful=true work`"},
		"none":           {want: "podman machine init"},
		"chosen by name": {"work", "CONTAINER_CONNECTION", "big-root", "unix:///T/podman/big-api.sock"},
		"chosen by address": {
			"work", "CONTAINER_HOST", "ssh://root@127.0.0.1:3/run/podman/podman.sock", "/big-api.sock",
		},
		"chosen socket":   {"work", "CONTAINER_HOST", "unix:///mine.sock", "unix:///mine.sock"},
		"unknown address": {"work", "CONTAINER_HOST", "ssh://other.invalid/s", "names none of podman's machines"},
		"on another computer": {
			"work", "CONTAINER_CONNECTION", "server", "no machine here: Error: server: VM does not exist",
		},
	} {
		t.Run(name, func(t *testing.T) {
			withOnlyPrograms(t, map[string]string{"podman": podmanScript(each.defaultConnection)})
			if each.variable != "" {
				t.Setenv(each.variable, each.value)
			}
			address, _, err := podmanAddress(t.Context(), "darwin")
			wantOutcome(t, address, err, each.want)
		})
	}
}
