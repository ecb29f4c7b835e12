package image

import (
	"strings"

	"github.com/devload/devload/internal/driver/cache"
)

// Source says where an image is, and what to call it.
type Source struct {
	// From is an image in the engine (name, ID or digest), an archive (plain, gzip
	// or zstd), an OCI layout folder, a .wasm file, "-" for an archive on Options.Stdin, or registry://NAME.
	From string
	// As replaces the name that the source gives the image. The source must then hold only one.
	As string
}

// SourceKind is the kind of place that holds an image.
type SourceKind string

// The kinds of source.
const (
	EngineSource   SourceKind = "engine"
	RegistrySource SourceKind = "registry"
	CacheSource    SourceKind = "cache" // devload's own, which holds the builds that need no engine.
	PathSource     SourceKind = "path"
	StdinSource    SourceKind = "stdin"
)

// Kind tells where the image is. For a From that could be a path or a name, it looks at the disk.
func (s Source) Kind() SourceKind {
	switch {
	case s.From == "-":
		return StdinSource
	case strings.HasPrefix(s.From, RegistryPrefix):
		return RegistrySource
	case strings.HasPrefix(s.From, cache.Prefix):
		return CacheSource
	case strings.HasPrefix(s.From, EnginePrefix):
		return EngineSource
	case isImagePath(s.From):
		return PathSource
	}
	return EngineSource
}

// InEngine is the engine's image with this name, ID or digest, even if a file has the same name.
func InEngine(reference string) Source { return Source{From: EnginePrefix + reference} }

// InRegistry is the image of this name in its registry.
func InRegistry(name string) Source { return Source{From: RegistryPrefix + name} }
