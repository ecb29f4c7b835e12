package store

import (
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
)

var oneOffTag = regexp.MustCompile(`:([0-9a-f]{64}|tilt-(build-\d+|[0-9a-f]{16}))$`)

// IsOneOff reports whether a name is of the kind that skaffold and Tilt make anew for each build.
// Only the load time shows which such name is current.
func IsOneOff(name string) bool { return oneOffTag.MatchString(name) && !strings.Contains(name, "@") }

const (
	refTagPrefix = "devload-"
	refIDLength  = 12
)

var refTag = regexp.MustCompile(`(^|:)(z+-)?` + refTagPrefix + `[0-9a-f]{12}$`)

// IsRef reports whether a name is a content reference.
// In a store that keeps no mark of who wrote a name, only these count as devload's.
func IsRef(name string) bool { return strings.Contains(name, ":") && refTag.MatchString(name) }

// RefTag is the tag of the content reference for an image that is loaded under a tag.
//
// A pod's status reports the image's name that sorts first, whichever the pod asked for. So the reference
// must sort after the tag: it is devload-ID beside dev or 1.0, and z-devload-ID beside v1 or latest.
// A name with a digest has no tag. It gets the late spelling, since the node may have the image under a tag too.
func RefTag(tag string, id digest.Digest) string {
	short := id.Encoded()[:refIDLength]
	if refTag.MatchString(tag) {
		return tag[:len(tag)-refIDLength] + short
	}
	if tag != "" && tag < refTagPrefix {
		return refTagPrefix + short
	}
	leading := len(tag) - len(strings.TrimLeft(tag, "z"))
	return strings.Repeat("z", min(leading+1, mostZs)) + "-" + refTagPrefix + short
}

// mostZs keeps a reference within the 128 bytes that a tag may have.
const mostZs = 100
