package krustlet

import (
	"cmp"
	"errors"
	"regexp"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
)

// name is an image's name by Docker's grammar, with no normalisation.
type name struct{ registry, repository, tag, digest string }

// Whatever could be a host name is the registry, also with no dot or port.
var registryPrefix = regexp.MustCompile(`^(` + reference.DomainRegexp.String() + `)/`)

func parseName(image string) (name, error) {
	parts := reference.ReferenceRegexp.FindStringSubmatch(image)
	// The grammar gained IPv6 addresses after krustlet took it.
	if parts == nil || image[0] == '[' {
		return name{}, errors.New("invalid reference format")
	}
	parsed := name{repository: parts[1], tag: parts[2], digest: parts[3]}
	if prefix := registryPrefix.FindStringSubmatch(parsed.repository); prefix != nil {
		parsed.registry, parsed.repository = prefix[1], parsed.repository[len(prefix[0]):]
	}
	return parsed, nil
}

func (n name) tagOrLatest() string { return cmp.Or(n.tag, "latest") }

func (n name) host() string {
	if n.registry == "docker.io" {
		return "registry-1.docker.io"
	}
	return n.registry
}

func (n name) defaultPolicy() corev1.PullPolicy {
	if n.tagOrLatest() == "latest" {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}
