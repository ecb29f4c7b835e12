package image

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/store"
)

// Name is an image's name in the full form that a node stores, such as
// docker.io/library/app:dev. It has a tag or a digest, never both.
type Name string

// maxNameSize is more than the longest host, repository, tag and digest together.
const maxNameSize = 1024

// ParseName normalises a name as a kubelet does: no tag means latest, and a digest beats a tag.
func ParseName(text string) (Name, error) {
	if len(text) > maxNameSize {
		return "", problem.Usage.Errorf(
			"an image name cannot be longer than %d bytes, and this has %d", maxNameSize, len(text))
	}
	named, err := reference.ParseDockerRef(text)
	if err == nil {
		return Name(named.String()), nil
	}
	if login, _, found := strings.Cut(text, "@"); found && strings.Contains(text[len(login):], "/") {
		return "", problem.Usage.Errorf("an image name cannot hold credentials; leave them out, and run `docker login`")
	}
	if _, lowerErr := reference.ParseDockerRef(strings.ToLower(text)); lowerErr == nil {
		return "", problem.Usage.Errorf(
			"%q is not an image name, since a repository must be lower case; use %q", text, strings.ToLower(text))
	}
	return "", problem.Usage.Errorf("%q is not an image name: %w; write it as [HOST/]REPOSITORY[:TAG]", text, err)
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// DefaultName makes a name from a folder's or file's name. Its tag is dev, since latest would make pods pull.
func DefaultName(base string) string {
	const longest = 200 // A repository has at most 255 bytes, with its host.
	name := strings.ToLower(base)
	name = name[:min(len(name), longest)]
	if _, err := ParseName(name + ":dev"); err != nil || strings.ContainsAny(name, ":@") {
		name = strings.Trim(notInName.ReplaceAllString(name, "-"), "-")
	}
	return cmp.Or(name, "app") + ":dev"
}

func (n Name) split() (repository, tag string) {
	if repository, _, pinned := strings.Cut(string(n), "@"); pinned {
		return repository, ""
	}
	colon := strings.LastIndexByte(string(n), ':')
	if colon <= strings.LastIndexByte(string(n), '/') {
		return string(n), ""
	}
	return string(n[:colon]), string(n[colon+1:])
}

// Repository is the name without its tag or digest.
func (n Name) Repository() string {
	repository, _ := n.split()
	return repository
}

// Tag returns "" for a name with a digest.
func (n Name) Tag() string {
	_, tag := n.split()
	return tag
}

// Short leaves out docker.io and library, as people write names.
func (n Name) Short() string {
	named, err := reference.ParseNormalizedNamed(string(n))
	if err != nil {
		return string(n)
	}
	short := reference.FamiliarString(named)
	// Without docker.io, a first part such as my.team would be read as a host.
	if again, err := reference.ParseNormalizedNamed(short); err != nil || again.String() != named.String() {
		return string(n)
	}
	return short
}

// IsRef reports whether the name is a content reference.
func (n Name) IsRef() bool { return store.IsRef(string(n)) }

// IsRefOf reports whether the name is a content reference, in either spelling, of the image with this ID.
func (n Name) IsRefOf(id digest.Digest) bool { return n.IsRef() && n.contentReference(id) == n }

func (n Name) contentReference(id digest.Digest) Name {
	return Name(n.Repository() + ":" + store.RefTag(n.Tag(), id))
}
