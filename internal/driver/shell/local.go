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
		if mayPrompt && exec.CommandContext(ctx, "sudo", "-n", "true").Run() != nil {
			ask := exec.CommandContext(ctx, "sudo", "-v", "-p", "devload needs root to reach this node; password for %p: ")
			if said, err := ask.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrNotFound) {
				return nil, explain(err, string(said))
			}
		}
		return Program("sudo", "-n", "sh")(ctx)
	}
}

// SameHost compares host names as a kubelet does, and lets one of them lack its domain.
func SameHost(a, b string) bool {
	a, b = strings.ToLower(a), strings.ToLower(b)
	return a != "" && b != "" && (a == b || strings.HasPrefix(a, b+".") || strings.HasPrefix(b, a+"."))
}

// HasAddress reports whether one of the IP addresses is this machine's.
func HasAddress(addresses []string) bool {
	own, _ := net.InterfaceAddrs() // Without them, none is.
	return slices.ContainsFunc(own, func(address net.Addr) bool {
		network, ok := address.(*net.IPNet)
		return ok && slices.ContainsFunc(addresses, func(text string) bool { return network.IP.Equal(net.ParseIP(text)) })
	})
}
