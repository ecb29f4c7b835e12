package build

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// Builder makes one image. [Dockerfile], [Go], [Ko] and [Wasm] are builders, and a [Target] takes any other too.
type Builder interface {
	// Build returns a result whose Source opens exactly the image that it made, even after a later build.
	// Run gives that source the target's name, and sets the result's Target and Took.
	Build(ctx context.Context, request Request) (Result, error)
	// Inputs returns the files that a build reads. A build that has failed may have lacked a file
	// that nothing names yet, so after a failure the answer may be wider.
	Inputs(ctx context.Context, afterFailure bool) Inputs
}

// Dependent is a builder that may start from other images, or copy from them.
// Run first builds those that are among its targets.
type Dependent interface {
	// Needs lists the images. It returns what it can, and leaves it to the build to report mistakes.
	Needs(ctx context.Context, options Options) []Need
}

// Need is an image that a build reads.
type Need struct {
	Name string // As the build spells it.
	// InEngine is true if the builder looks for the image in the engine, and cannot open a [Result]'s source.
	InEngine bool
}

// Request is what a builder is asked to make. Only Run and Start make one. A builder may pass it on to one other.
type Request struct {
	Name    string    // The target's name.
	Options Options   // The options that Run was given.
	Log     io.Writer // For the builder's output.
	// Built holds the needed images that this run has built, and those that they need, by each [Need]'s name.
	Built map[string]Result

	job   *Job
	tools *dockerTools // The builds of one run share these.
}

// Inputs are the files that an image is built from. All paths are absolute, and none needs to exist.
type Inputs struct {
	Files []string
	Trees []string // Folders, with all that is in them.
	// Skips, if set, reports whether the build ignores a path in a tree. For a folder, that covers all that is in it.
	// A folder that would be skipped as a file only leads to inputs, so it is no change when it comes or goes.
	// A link is an input unless it is skipped both as a file and as a folder.
	Skips func(path string, isFolder bool) bool
	// Mutes, if set, reports whether a change to a path in a tree calls for no build, though a build reads the path.
	Mutes func(path string, isFolder bool) bool
	// Rules, if set, is the same in two answers of a builder only if Skips and Mutes judge alike in both.
	// A watcher then need not judge every file again.
	Rules string
	// WrittenByBuild is true if the build may itself change some of these files, as make does.
	WrittenByBuild bool
}

// isGenerated reports whether a compiler or a package manager has probably written a path.
func isGenerated(path string, isFolder bool) bool {
	name := filepath.Base(path)
	if name == "Cargo.lock" {
		return true
	}
	return isFolder && (name == "target" || name == "node_modules" || strings.HasPrefix(name, "."))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// absolute leaves a path as it is if the current folder is unknown. The build reports that.
func absolute(path string) string {
	full, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	return full
}
