//go:build unix

package access

import (
	"os"
	"strings"
	"testing"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/detect"
)

func TestWhichEnginesAreOnThisMachine(t *testing.T) {
	t.Setenv("CI", "")
	hostname, _ := os.Hostname()
	for address, want := range map[string]bool{
		"":                               true,
		"unix:///var/run/docker.sock":    true,
		"npipe:////./pipe/docker_engine": true,
		"tcp://localhost:2375":           true,
		"tcp://[::1]:2375":               true,
		"ssh://core@127.0.0.1:50022/run/podman/podman.sock": true,
		"ssh://me@build.example.com":                        false,
		"tcp://192.0.2.7:2376":                              false,
		"tcp://docker:2376":                                 false,
		"tcp://host.docker.internal:2375":                   true,
		"ssh://" + hostname:                                 true,
		"ssh://" + hostname + ".prod.example.com":           false,
	} {
		if isLocalAddress(address) != want {
			t.Errorf("%q should count as local: %t", address, want)
		}
	}
	t.Setenv("CI", "true")
	if !isLocalAddress("tcp://docker:2376") || isLocalAddress("tcp://192.0.2.7:2376") {
		t.Error("of the engines on other hosts, a CI job's own alone is local")
	}
}

func TestRefusalSaysWhyEachRouteFailed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	cluster := &detect.Cluster{Context: "far", NodeEngine: "unix://" + t.TempDir() + "/no.sock", Nodes: []detect.Node{{
		Name: "n", Runtime: detect.Docker,
		Routes: []detect.Route{
			{Via: detect.ViaEngine},
			{Via: detect.ViaLocal},
			{Via: detect.ViaVM, Provider: "colima", Command: []string{"colima", "sh"}},
			{Via: detect.ViaSSH},
			{Via: detect.ViaPod},
		},
	}}}
	for _, via := range []detect.Via{"", detect.ViaPod} {
		nodes, err := Connect(t.Context(), cluster, Options{Via: via})
		if err != nil {
			t.Fatal(err)
		}
		for _, err := range []error{nodes.Check(t.Context())[0].Err, nodes.MayWrite(t.Context())} {
			if problem.CodeOf(err) != problem.NotAllowed {
				t.Fatalf("via %q, got %v", via, err)
			}
			for _, part := range []string{
				"route engine: cannot reach", "route local: this machine is not",
				"route vm: the program colima", "may be production",
			} {
				if strings.Count(err.Error(), part) != 1 {
					t.Errorf("via %q, want %q once in:\n%s", via, part, err)
				}
			}
		}
		nodes.Close()
	}
}

func TestPodmanOnAnotherMachine(t *testing.T) {
	folder := t.TempDir()
	const connections = `[{"Name": "vm", "URI": "ssh://core@127.0.0.1:50022/run/podman/podman.sock"},
		{"Name": "server", "URI": "ssh://me@build.example.com/run/podman/podman.sock", "Default": true}]`
	if err := os.WriteFile(folder+"/podman.exe", []byte("#!/bin/sh\necho '"+connections+"'"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", folder)
	for _, c := range []struct {
		connection, host string
		local            bool
	}{
		{"", "", false},
		{"vm", "", true},
		{"server", "", false},
		{"", "unix:///run/podman.sock", true},
		{"", "tcp://192.0.2.7:80", false},
	} {
		t.Setenv("CONTAINER_CONNECTION", c.connection)
		t.Setenv("CONTAINER_HOST", c.host)
		err := new(Node).whyNotLocal(t.Context(), detect.Route{Via: detect.ViaExec, Provider: "podman.exe"})
		if (err == nil) != c.local {
			t.Errorf("for %+v, got %v", c, err)
		}
	}
}
