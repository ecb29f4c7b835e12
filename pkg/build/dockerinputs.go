package build

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/build/dockerfile"
)

const podmanIgnoreFile = ".containerignore"

// Inputs returns the Dockerfile, its ignore files, the context without its ignored files, and the named contexts.
func (d *Dockerfile) Inputs(context.Context, bool) Inputs {
	build := d.settings(Options{})
	var named []string
	for _, name := range slices.Sorted(maps.Keys(build.Contexts)) {
		if !engine.IsRemote(build.Contexts[name]) {
			named = append(named, build.Contexts[name])
		}
	}
	if engine.IsRemote(build.Context) {
		return Inputs{Trees: named}
	}
	ownIgnoreFile := build.Dockerfile + ".dockerignore"
	dockers := filepath.Join(build.Context, ".dockerignore")
	podmans := filepath.Join(build.Context, podmanIgnoreFile)
	dockerSkips := skipper(build.Context, ownIgnoreFile, dockers, podmans)
	podmanSkips := skipper(build.Context, ownIgnoreFile, podmans, dockers)
	return Inputs{
		Files: []string{build.Dockerfile, ownIgnoreFile, dockers, podmans},
		Trees: append([]string{build.Context}, named...),
		Skips: func(path string, isFolder bool) bool {
			isNamed := slices.ContainsFunc(named, func(tree string) bool { return hostpath.IsWithin(tree, path) })
			// Either engine may build, so a file counts unless both ignore it.
			return !isNamed && dockerSkips(path, isFolder) && podmanSkips(path, isFolder)
		},
	}
}

// onlyPodmansPatterns returns the text of podman's ignore file, if the build has none that Docker would read.
func onlyPodmansPatterns(build engine.Build) string {
	hasDockers := exists(filepath.Join(build.Context, ".dockerignore")) || exists(build.Dockerfile+".dockerignore")
	if hasDockers || engine.IsRemote(build.Context) {
		return ""
	}
	text, _ := os.ReadFile(filepath.Join(build.Context, podmanIgnoreFile)) // Most contexts have none.
	return string(text)
}

// skipper returns an Inputs.Skips for a context, by the first of the ignore files that exists.
func skipper(folder string, ignoreFiles ...string) func(path string, isFolder bool) bool {
	patterns, _ := dockerfile.ReadIgnoreFile(ignoreFiles...) // The build reports a bad file.
	ignore, err := dockerfile.NewIgnore(patterns)
	return func(path string, isFolder bool) bool {
		relative, _ := filepath.Rel(folder, path) // Both are absolute.
		return err == nil && filepath.IsLocal(relative) && ignore.Skips(filepath.ToSlash(relative), isFolder)
	}
}
