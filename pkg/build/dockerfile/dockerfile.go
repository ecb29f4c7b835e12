// Package dockerfile reads a Dockerfile without building it. [Read] finds the images and named contexts that a build
// needs, the files of the context that it reads, and where each of them lands. [Ignore] applies an ignore file.
package dockerfile

import (
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/engine"
)

// Names are the file names that Docker and podman look for, in order, if a build names none.
var Names = []string{"Dockerfile", "Containerfile", "dockerfile"}

// ImageScheme starts a named context that is an image.
const ImageScheme = "docker-image://"

// ImageIn returns the name of the image that a named context stands for, if it is one.
func ImageIn(context string) (name string, isImage bool) {
	return strings.CutPrefix(context, ImageScheme)
}

// Options are the settings of a build that decide what its Dockerfile means.
type Options struct {
	Target   string // Empty means the last stage.
	Args     map[string]string
	Contexts map[string]string // The named contexts. Each is a folder, a URL, or ImageScheme and a name.
	// Platform is the platform to build for. Nil means the builder's own, which can only be guessed.
	Platform *ocispec.Platform
	// WithTriggers also follows what ONBUILD instructions copy from or mount. This build does not read those images,
	// but a build that starts from its result does.
	WithTriggers bool
	// Inspect, if set, is called once for each image that the build needs. It fails for an image that is not
	// at hand, whose variables and working folder then count as unknown.
	Inspect func(name string) (engine.Image, error)
}

// OptionsOf returns the options of a build. If that is for several platforms, the platform is unknown.
func OptionsOf(build engine.Build) Options {
	options := Options{Target: build.Target, Args: build.Args, Contexts: build.Contexts}
	if len(build.Platforms) == 1 {
		options.Platform = &build.Platforms[0]
	}
	return options
}

// Reading is what a build does, as far as its Dockerfile shows. It leaves out the stages that the target does not need.
type Reading struct {
	Target *Stage   // Nil if the Dockerfile has no such stage.
	Stages []*Stage // Each comes after the stages that it needs.
	Images []string // The images that the build starts from, copies from or mounts, sorted.
	// Contexts are the keys of the named contexts that the build uses, sorted.
	Contexts []string
	// Incomplete is the first reason why the build may do more than the other fields say, or nil if there is none.
	// The other fields are then a best effort. Its text speaks of the image, as in "its base has ONBUILD instructions".
	Incomplete error
}

// Stage is one FROM and the instructions that follow it.
type Stage struct {
	Name  string // In lower case; empty if the stage has none.
	Line  int
	Base  Origin
	Steps []Step // Empty if a named context replaces the stage. Base is then that context.
}

// Origin is what a FROM, a --from or a mount refers to.
// It is scratch, or a named context that is no image, if both Stage and Image are unset.
type Origin struct {
	Name  string // As the Dockerfile spells it, with variables expanded.
	Stage *Stage
	Image string
	// Context is the key of the named context that the name stands for, if any.
	Context string
}

// Kind is the instruction of a step.
type Kind string

// These are the instructions that read or write files. No other instruction is a step.
const (
	Add     Kind = "ADD"
	Copy    Kind = "COPY"
	Run     Kind = "RUN"
	Workdir Kind = "WORKDIR"
)

// Step is one instruction that reads or writes files, with its variables expanded.
type Step struct {
	Kind          Kind
	Line, EndLine int
	// From lists the stages, images and named contexts that the step copies from or mounts.
	From []Origin
	// Sources cover all that the step copies or mounts of the main context.
	Sources Sources
	// FromSources cover all that the step copies or mounts of its origins.
	FromSources Sources
	// Dest is the destination of a COPY or ADD, or the folder of a WORKDIR. It is empty if only the build can find it.
	// A relative Dest starts at the working folder of a base image that was not at hand.
	Dest string

	// Script is what a RUN gives to a POSIX shell, with its here-documents and nothing expanded.
	// It is empty if the RUN starts any other program.
	Script string
	// Caches are the targets of a RUN's cache mounts. One that only the build can find is the root.
	Caches Sources

	// The remaining fields are for COPY and ADD.

	// Paths are the sources and the destination, as an image's history records them.
	Paths        string
	Chown, Chmod string
	// IsGuess is true if only the build can expand the step's words. Its Sources then cover the whole context.
	IsGuess bool
	// HasExtras is true if the step has --parents, --exclude, a here-document or a URL. Any of these can make Dest
	// differ from a plain copy of Sources.
	HasExtras bool
	// FetchesUnpinned is true for an ADD of a URL without --checksum, whose content may change at any time.
	FetchesUnpinned bool
}

// Chain returns the stages whose layers make up this one, from the lowest up to itself. A nil stage has none.
func (s *Stage) Chain() []*Stage {
	if s == nil {
		return nil
	}
	return append(s.Base.Stage.Chain(), s)
}

// Base returns the image whose layers are the lowest of the result. It is empty if there is none.
func (r *Reading) Base() string {
	if r.Target == nil {
		return ""
	}
	return r.Target.Chain()[0].Base.Image
}

// Sources cover all that the build reads of its main context.
func (r *Reading) Sources() (all Sources) {
	for _, stage := range r.Stages {
		for _, step := range stage.Steps {
			all = append(all, step.Sources...)
		}
	}
	return all
}

// SourcesIn cover all that the build reads of a named context.
func (r *Reading) SourcesIn(context string) (all Sources) {
	isIt := func(origin Origin) bool { return origin.Context == context }
	for _, stage := range r.Stages {
		if isIt(stage.Base) {
			return Sources{Everything}
		}
		for _, step := range stage.Steps {
			switch {
			case !slices.ContainsFunc(step.From, isIt):
			case step.Kind == Copy:
				all = append(all, step.FromSources...)
			default:
				return Sources{Everything}
			}
		}
	}
	return all
}

// Read never fails, since podman and newer releases of BuildKit accept more than this parser does.
// A caller that must be exact checks [Reading.Incomplete].
func Read(text []byte, options Options) *Reading {
	r := newReader(options)
	if r.parse(text) {
		r.Target = r.stageAt(r.targetIndex())
	} else {
		// The build may use any of the named contexts.
		for name := range options.Contexts {
			r.outside(name)
		}
	}
	slices.Sort(r.Images)
	slices.Sort(r.Contexts)
	r.Contexts = slices.Compact(r.Contexts)
	return r.Reading
}
