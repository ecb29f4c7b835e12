package spec

import "github.com/devload/devload/pkg/image"

// defaultTag is not latest, which would make pods pull.
const defaultTag = "dev"

// WithDefaultTag gives a name that has no tag the tag dev.
func WithDefaultTag(name string) string { return withTagIfNone(name, defaultTag) }

// WithDockersTag gives a name that has no tag the tag latest, as Docker's tools do.
func WithDockersTag(name string) string { return withTagIfNone(name, "latest") }

func withTagIfNone(name, tag string) string {
	if Repository(name) == name {
		return WithTag(name, tag)
	}
	return name
}

// WithTag replaces a name's tag and keeps its spelling.
func WithTag(name, tag string) string { return Repository(name) + ":" + tag }

// Repository returns a name without its tag or digest, and keeps its spelling.
func Repository(name string) string { return image.Name(name).Repository() }
