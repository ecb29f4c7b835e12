package image

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/format/ociarchive"
)

// Source says where an image is, and what to call it.
type Source struct {
	// From is an image in the engine (name, ID or digest), an archive (plain, gzip
	// or zstd), an OCI layout folder, a .wasm file, "-" for an archive on Options.Stdin, or registry://NAME.
	From string
	// As replaces the name that the source gives the image. The source must then hold only one.
	As string

	mayFallBack bool // See ThirdParty.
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

// EnginePrefix may start a source, to insist that it is a name in the engine and not a path.
const EnginePrefix = "engine://"

// Kind tells where the image is. For a From that could be a path or a name, it looks at the disk.
func (s Source) Kind() SourceKind { return s.parse().kind }

// location is a parsed From.
type location struct {
	kind SourceKind
	// reference is the name, digest or path, without its prefix.
	reference string
	// isGuess tells that From has no prefix, so the user may have meant another kind.
	isGuess bool
}

// prefixes are the starts of a From that state its kind.
var prefixes = map[string]SourceKind{
	EnginePrefix:   EngineSource,
	RegistryPrefix: RegistrySource,
	cache.Prefix:   CacheSource,
}

// parse is the only function that tells the kinds apart by their spelling.
func (s Source) parse() location {
	if s.From == "-" {
		return location{kind: StdinSource}
	}
	for prefix, kind := range prefixes {
		if reference, hasPrefix := strings.CutPrefix(s.From, prefix); hasPrefix {
			return location{kind: kind, reference: reference}
		}
	}
	if isImagePath(s.From) {
		return location{kind: PathSource, reference: s.From, isGuess: true}
	}
	return location{kind: EngineSource, reference: s.From, isGuess: true}
}

// InEngine is the engine's image with this name, ID or digest, even if a file has the same name.
func InEngine(reference string) Source { return Source{From: EnginePrefix + reference} }

// InRegistry is the image that its registry has now under this name.
func InRegistry(name string) Source { return Source{From: RegistryPrefix + name} }

// ThirdParty is InRegistry for an image of which an older copy is better than none. In an outage or a rate limit,
// the cache's or the engine's copy takes its place. That never happens when the registry refuses.
func ThirdParty(name string) Source { return Source{From: RegistryPrefix + name, mayFallBack: true} }

// isImagePath tells a source that is a file from one that is a name. A file or
// folder that merely shares an image's name does not shadow the image.
func isImagePath(source string) bool {
	_, nameErr := ParseName(source)
	info, err := os.Stat(source)
	switch {
	case err != nil:
		return looksLikePath(source)
	case nameErr != nil || looksLikePath(source):
		return true
	case info.IsDir():
		_, err := os.Stat(filepath.Join(source, "oci-layout"))
		return err == nil
	}
	return !info.Mode().IsRegular() || startsLikeArchive(source)
}

func looksLikePath(source string) bool {
	extension := filepath.Ext(source)
	switch extension {
	case ".tar", ".tgz", ".gz", ".zst", ".wasm":
		return true
	}
	// Any compression may follow .tar, but a tag or a digest makes it a name.
	if strings.HasSuffix(source, ".tar"+extension) && !strings.ContainsAny(source, ":@") {
		return true
	}
	if strings.Contains(source, `\`) {
		return true // Windows' paths have backslashes, and no image name does.
	}
	return filepath.IsAbs(source) || strings.HasPrefix(source, ".")
}

func startsLikeArchive(path string) bool {
	opened, err := os.Open(path)
	if err != nil {
		return false
	}
	defer opened.Close()
	start := firstBlock(opened)
	_, isPacked := matching(foreignPackings, start)
	return isPacked || ociarchive.CompressionOf(start) != ociarchive.Uncompressed || hasTarMagic(start)
}
