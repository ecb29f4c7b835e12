package build

import (
	"bytes"
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Inputs are the packages that the program imports, with the files that they embed.
// After a failure they are all the source files of its modules.
func (g *Go) Inputs(ctx context.Context, afterFailure bool) Inputs {
	return g.inputsFor(ctx, defaultPlatform(), afterFailure)
}

func (g *Go) inputsFor(ctx context.Context, platform ocispec.Platform, afterFailure bool) Inputs {
	sources := goSources{
		trees:        []string{absolute(g.Dir)},
		packages:     map[string]bool{},
		embedFolders: map[string]bool{},
	}
	for _, listed := range g.inModule().listPackages(ctx, platform) {
		if listed.isEditable() {
			sources.add(listed)
		}
	}
	sources.anyPackage = afterFailure || len(sources.packages) == 0
	return Inputs{Files: sources.embedded, Trees: sources.trees, Skips: sources.skips}
}

// goPackage is a part of what `go list` prints.
type goPackage struct {
	Dir        string
	ImportPath string
	Name       string
	EmbedFiles []string
	Module     *struct {
		Dir     string
		Main    bool
		Replace *struct{ Version string }
	}
}

// isEditable is false for the standard library and the module cache.
func (p goPackage) isEditable() bool {
	if p.Module == nil {
		return false
	}
	isReplacedByFolder := p.Module.Replace != nil && p.Module.Replace.Version == ""
	return p.Module.Main || isReplacedByFolder
}

// listPackages returns what it can, and leaves it to the build to report mistakes.
func (g *Go) listPackages(ctx context.Context, platform ocispec.Platform) []goPackage {
	return g.list(ctx, platform, append([]string{"-deps"}, g.Flags...))
}

func (g *Go) list(ctx context.Context, platform ocispec.Platform, flags []string) []goPackage {
	args := []string{"list", "-e", "-buildvcs=false", "-json=Dir,ImportPath,Name,Module,EmbedFiles"}
	args = append(args, flags...)
	args = append(args, "--", g.mainPackage())
	list := exec.CommandContext(ctx, "go", args...)
	list.Dir = g.Dir
	list.Env = g.environment(platform)
	output, _ := list.Output()

	var packages []goPackage
	decoder := json.NewDecoder(bytes.NewReader(output))
	for {
		var listed goPackage
		if err := decoder.Decode(&listed); err != nil {
			return packages
		}
		packages = append(packages, listed)
	}
}

// goSources are the files of a program that its author can edit.
type goSources struct {
	trees        []string
	embedded     []string
	packages     map[string]bool // By folder.
	embedFolders map[string]bool // A new file in one of these may match the same go:embed pattern.
	anyPackage   bool            // The list of packages may be incomplete, so every source file counts.
}

func (s *goSources) add(listed goPackage) {
	s.packages[listed.Dir] = true
	if !slices.Contains(s.trees, listed.Module.Dir) {
		s.trees = append(s.trees, listed.Module.Dir)
	}
	for _, file := range listed.EmbedFiles {
		path := filepath.Join(listed.Dir, file)
		s.embedded = append(s.embedded, path)
		if folder := filepath.Dir(path); folder != listed.Dir {
			s.embedFolders[folder] = true
		}
	}
}

func (s *goSources) skips(path string, isFolder bool) bool {
	name, folder := filepath.Base(path), filepath.Dir(path)
	switch {
	case isFolder:
		return isGenerated(path, true) && !slices.Contains(s.trees, path)
	case name == "go.mod", name == "go.sum", name == "go.work", s.embedFolders[folder]:
		return false
	case s.packages[path]:
		return false // A package's folder that was removed looks like a file.
	case !isCompiled(name):
		return true
	}
	return !s.anyPackage && !s.packages[folder]
}

func isCompiled(name string) bool {
	isSource := slices.Contains([]string{".go", ".s", ".c", ".h"}, filepath.Ext(name))
	return isSource && !strings.HasSuffix(name, "_test.go")
}
