package shell

import (
	"context"
	"os/exec"
	"strings"
)

// SSHOptions say how to log in.
type SSHOptions struct {
	Destination string
	User        string // Empty leaves it to the destination, or to the user's configuration.
	MayPrompt   bool
}

// SSH reaches a node with the user's own ssh, so that their keys, agent and configuration apply.
func SSH(options SSHOptions) Starter {
	command := []string{
		"ssh", "-T", "-x", "-o", "ConnectTimeout=5", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none",
		"-o", "ServerAliveInterval=15", "-o", "ServerAliveCountMax=4",
	}
	if !options.MayPrompt {
		command = append(command, "-o", "BatchMode=yes")
	}
	if options.User != "" && !strings.Contains(options.Destination, "@") {
		command = append(command, "-l", options.User)
	}
	return Program(append(command, "--", options.Destination, "sh")...)
}

// SSHHasAlias reports whether the user's ssh configuration maps a name to a host.
func SSHHasAlias(ctx context.Context, name string) bool {
	settings, _ := exec.CommandContext(ctx, "ssh", "-G", "--", name).Output() // If it fails, so will the connection.
	for line := range strings.Lines(string(settings)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		isAlias := key == "hostname" && !strings.EqualFold(value, name)
		if isAlias || key == "proxycommand" {
			return true
		}
	}
	return false
}
