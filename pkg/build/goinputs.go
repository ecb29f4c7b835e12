package build

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/pkg/build/dockerfile"
)

// Inputs are the packages that the program imports, with the files that they embed.
// After a failure they are all the source files of its modules.
func (g *Go) Inputs(ctx context.Context, afterFailure bool) Inputs {
	return g.inputsFor(ctx, defaultPlatform(), afterFailure)
}

func (g *Go) inputsFor(ctx context.Context, platform ocispec.Platform, afterFailure bool) Inputs {
	sources := goSources{
		trees: []string{absolute(g.Dir)}, packages: map[string]dockerfile.Sources{}, ways: map[string]bool{},
	}
	for _, listed := range g.inModule().listPackages(ctx, platform) {
		if listed.isEditable() {
			sources.add(listed)
		}
	}
	sources.anyPackage = afterFailure || len(sources.packages) == 0
	return Inputs{
		Files: moduleFiles(sources.trees), Trees: sources.trees, Skips: sources.skips,
		Rules: fmt.Sprintf("%t %q", sources.anyPackage, sources.packages),
	}
}

// moduleFiles returns the go.work that applies, and each tree's list of vendored modules.
func moduleFiles(trees []string) (files []string) {
	for folder := trees[0]; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if workspace := filepath.Join(folder, "go.work"); exists(workspace) {
			files = append(files, workspace)
			break
		}
	}
	for _, tree := range trees {
		if vendored := filepath.Join(tree, "vendor", "modules.txt"); exists(vendored) {
			files = append(files, vendored)
		}
	}
	return files
}

// goPackage is a part of what `go list` prints.
type goPackage struct {
	Dir           string
	ImportPath    string
	Name          string
	EmbedPatterns []string
	Module        *struct {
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
	args := []string{"list", "-e", "-buildvcs=false", "-json=Dir,ImportPath,Name,Module,EmbedPatterns"}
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
	trees []string
	// packages has the go:embed patterns of each package, by its folder.
	packages   map[string]dockerfile.Sources
	embedders  []string        // The packages that have such patterns.
	ways       map[string]bool // The folders of the packages, and those above them.
	anyPackage bool            // The list of packages may be incomplete, so every source file counts.
}

func (s *goSources) add(listed goPackage) {
	if !slices.Contains(s.trees, listed.Module.Dir) {
		s.trees = append(s.trees, listed.Module.Dir)
	}
	for folder := listed.Dir; !s.ways[folder]; folder = filepath.Dir(folder) {
		s.ways[folder] = true
	}
	var embedded dockerfile.Sources
	for _, pattern := range listed.EmbedPatterns {
		embedded = append(embedded, dockerfile.Split(strings.TrimPrefix(pattern, "all:")))
	}
	s.packages[listed.Dir] = embedded
	if len(embedded) > 0 {
		s.embedders = append(s.embedders, listed.Dir)
	}
}

func (s *goSources) skips(path string, isFolder bool) bool {
	name := filepath.Base(path)
	_, isPackage := s.packages[path]
	_, isInPackage := s.packages[filepath.Dir(path)]
	switch {
	case isPackage || s.mayEmbed(path, isFolder):
		return false
	case isFolder:
		return !s.ways[path] && (!s.anyPackage || isGenerated(path, true))
	case name == "go.mod", name == "go.sum", name == "go.work":
		return false
	}
	return !isCompiled(name) || !s.anyPackage && !isInPackage
}

// mayEmbed goes by the patterns, so that a new file counts too. They match as the sources of a COPY do.
func (s *goSources) mayEmbed(path string, isFolder bool) bool {
	return slices.ContainsFunc(s.embedders, func(folder string) bool {
		relative, isWithin := strings.CutPrefix(path, folder+string(filepath.Separator))
		name, patterns := filepath.ToSlash(relative), s.packages[folder]
		return isWithin && (patterns.Covers(name) || isFolder && patterns.Touches(name))
	})
}

// compiled are the endings of the files that the go command takes from a package's folder.
var compiled = strings.Fields(".go .s .S .sx .c .h .cc .cpp .cxx .hh .hpp .hxx .m .f .F .for .f90 .syso .pgo")

func isCompiled(name string) bool {
	return slices.Contains(compiled, filepath.Ext(name)) && !strings.HasSuffix(name, "_test.go")
}
