package machine

import (
	"net"
	"slices"
	"strings"
)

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
