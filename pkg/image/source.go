package image

import (
	"cmp"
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

	mayFallBack bool       // See ThirdParty.
	guessed     SourceKind // The kind that Resolve chose for a From without a prefix.
}

// SourceKind is the kind of place that holds an image.
type SourceKind string

// The kinds of source.
const (
	EngineSource   SourceKind = "engine"
	RegistrySource SourceKind = "registry"
	CacheSource    SourceKind = "cache" // devload's build cache, which holds the builds that need no engine.
	PathSource     SourceKind = "path"
	StdinSource    SourceKind = "stdin"
)

// EnginePrefix may start a source, to insist that it is a name in the engine and not a path.
const EnginePrefix = "engine://"

// Resolve looks at the disk to decide whether a From without a prefix is a path or a name in the engine.
// The source that it returns keeps that decision, so Kind and Open agree and do not look again.
func (s Source) Resolve() Source {
	if kind, _ := s.stated(); kind != "" || s.guessed != "" {
		return s
	}
	s.guessed = EngineSource
	if isImagePath(s.From) {
		s.guessed = PathSource
	}
	return s
}

// Kind returns where the image is.
func (s Source) Kind() SourceKind {
	kind, _ := s.stated()
	return cmp.Or(kind, s.Resolve().guessed)
}

// prefixes maps each prefix that From may have to the kind of source.
var prefixes = map[string]SourceKind{
	EnginePrefix:   EngineSource,
	RegistryPrefix: RegistrySource,
	cache.Prefix:   CacheSource,
}

// stated returns the kind that the spelling of From states, if any, and From without its prefix.
func (s Source) stated() (kind SourceKind, reference string) {
	if s.From == "-" {
		return StdinSource, ""
	}
	for prefix, kind := range prefixes {
		if reference, hasPrefix := strings.CutPrefix(s.From, prefix); hasPrefix {
			return kind, reference
		}
	}
	return "", s.From
}

// InEngine is the engine's image with this name, ID or digest, even if a file has the same name.
func InEngine(reference string) Source { return Source{From: EnginePrefix + reference} }

// InRegistry is the image that its registry has now under this name.
func InRegistry(name string) Source { return Source{From: RegistryPrefix + name} }

// ThirdParty is like InRegistry, for cases where an older image is better than none.
// In an outage or at a rate limit, the image in the cache or in the engine is used instead.
// That never happens when the registry refuses.
func ThirdParty(name string) Source { return Source{From: RegistryPrefix + name, mayFallBack: true} }

// isImagePath reports whether a source is a path and not an image's name. A file or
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
	_, isPacked := formatAmong(foreignPackings, start)
	return isPacked || ociarchive.CompressionOf(start) != ociarchive.Uncompressed || hasTarMagic(start)
}
