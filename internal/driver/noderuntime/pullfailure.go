package noderuntime

import (
	"fmt"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/registry"
)

// PullFailure tells the kind of a failed pull from what the kubelet reports.
func PullFailure(message string) problem.Code {
	has := func(texts ...string) bool {
		for _, text := range texts {
			if strings.Contains(strings.ToLower(message), strings.ToLower(text)) {
				return true
			}
		}
		return false
	}
	switch {
	case has(registry.SpeaksPlainHTTP):
		return problem.RegistryPlainHTTP
	case has("x509:"):
		return problem.RegistryUntrusted
	case has("401 Unauthorized", "403 Forbidden", "no basic auth credentials", "authentication required", "pull access denied", "failed to authorize"):
		return problem.RegistryAuth
	case has("dial tcp", "i/o timeout", "no such host", "not found", "manifest unknown"):
		return problem.RegistryUnreachable
	}
	return problem.NodeFailed
}

// EngineTrustAdvice says how to make Docker or CRI-O trust a registry, which devload leaves to the user.
func EngineTrustAdvice(runtime, host string, withCA bool) string {
	switch {
	case runtime == "docker" && withCA:
		return fmt.Sprintf("put the CA in /etc/docker/certs.d/%s/ca.crt on the node", host)
	case runtime == "docker":
		return fmt.Sprintf(`add "insecure-registries": [%q] to /etc/docker/daemon.json on the node, and reload Docker`, host)
	case withCA:
		return fmt.Sprintf("put the CA in /etc/containers/certs.d/%s/ca.crt on the node", host)
	}
	return fmt.Sprintf("put this in /etc/containers/registries.conf.d/dev.conf on the node, and reload CRI-O:\n  [[registry]]\n  location = %q\n  insecure = true", host)
}
