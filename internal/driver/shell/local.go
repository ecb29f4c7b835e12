package shell

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Sudo reaches this machine as root. It asks for a password only if mayPrompt.
func Sudo(mayPrompt bool) Starter {
	return func(ctx context.Context) (Process, error) {
		if os.Geteuid() == 0 {
			return Program("sh")(ctx)
		}
		if mayPrompt {
			if err := askForSudoPassword(ctx); err != nil {
				return nil, err
			}
		}
		return Program("sudo", "-n", "sh")(ctx)
	}
}

// askForSudoPassword does nothing if sudo needs no password. A missing sudo is reported when the shell is started.
func askForSudoPassword(ctx context.Context) error {
	if err := exec.CommandContext(ctx, "sudo", "-n", "true").Run(); err == nil {
		return nil
	}
	const prompt = "devload needs root to reach this node; password for %p: "
	printed, err := exec.CommandContext(ctx, "sudo", "-v", "-p", prompt).CombinedOutput()
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		return printedOr(err, string(printed))
	}
	return nil
}

// SameHost compares host names as a kubelet does, and ignores a domain that only one name has.
func SameHost(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	a = strings.ToLower(a)
	b = strings.ToLower(b)
	return a == b || strings.HasPrefix(a, b+".") || strings.HasPrefix(b, a+".")
}

// HasAddress reports whether one of the IP addresses is this machine's.
func HasAddress(addresses []string) bool {
	own, _ := net.InterfaceAddrs() // If they cannot be listed, no address counts as this machine's.
	for _, address := range own {
		network, ok := address.(*net.IPNet)
		if !ok {
			continue
		}
		if slices.ContainsFunc(addresses, func(text string) bool { return network.IP.Equal(net.ParseIP(text)) }) {
			return true
		}
	}
	return false
}
