package loaders

import (
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/registry"
)

// PullFailure classifies a failed pull by the kubelet's message.
func PullFailure(message string) problem.Code {
	says := func(text string) bool { return strings.Contains(strings.ToLower(message), strings.ToLower(text)) }
	saysAny := func(texts ...string) bool { return slices.ContainsFunc(texts, says) }
	switch {
	case says(registry.SpeaksPlainHTTP):
		return problem.RegistryPlainHTTP
	case says("x509:"):
		return problem.RegistryUntrusted
	case saysAny("401 Unauthorized", "403 Forbidden", "no basic auth credentials",
		"authentication required", "pull access denied", "failed to authorize"):
		return problem.RegistryAuth
	case saysAny("dial tcp", "i/o timeout", "no such host", "not found", "manifest unknown"):
		return problem.RegistryUnreachable
	}
	return problem.NodeFailed
}
