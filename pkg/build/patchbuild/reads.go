package patchbuild

import (
	"slices"

	"github.com/devload/devload/internal/driver/engine"
)

// Reads are the paths of its context that a build takes. The methods take paths that start at the context.
type Reads struct{ sources []source }

// ReadsOf goes by the Dockerfile's text, and by the build's target, arguments and named contexts.
func ReadsOf(dockerfile []byte, build engine.Build) (Reads, error) {
	read, err := readPlan(dockerfile, build, func(string) (engine.Image, bool) { return engine.Image{}, false })
	return Reads{sources: read.sources()}, err
}

// All reports whether the build takes a path, with all that is in it.
func (r Reads) All(path string) bool {
	return slices.ContainsFunc(r.sources, func(each source) bool { return each.covers(partsOf(path)) })
}

// Some reports whether the build may take a path, or something in it.
func (r Reads) Some(path string) bool {
	return slices.ContainsFunc(r.sources, func(each source) bool { return each.touches(partsOf(path)) })
}
