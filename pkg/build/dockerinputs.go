package build

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/pkg/build/dockerfile"
	"github.com/devload/devload/pkg/build/patchbuild"
)

const (
	dockerIgnoreFile = ".dockerignore"
	podmanIgnoreFile = ".containerignore"
)

var everything = dockerfile.Sources{dockerfile.Everything}

// Inputs returns the Dockerfile, its ignore files, and its contexts without their ignored files.
// Under [Target.InputsWith] it also leaves out what no instruction takes.
func (d *Dockerfile) Inputs(ctx context.Context, afterFailure bool) Inputs {
	options, hasOptions := ctx.Value(optionsKey{}).(Options)
	build := d.settings(options)
	var reading *dockerfile.Reading
	if hasOptions && !options.Changes.HasTriggers(build.Context) {
		reading = exactReading(build, d.Inline)
	}
	var inputs Inputs
	var contexts []localContext
	add := func(folder string, sources dockerfile.Sources, ignoreFiles ...[]string) {
		contexts = append(contexts, newLocalContext(folder, sources, ignoreFiles))
		inputs.Trees = append(inputs.Trees, folder)
		inputs.Files = append(inputs.Files, ignoreFiles[0]...)
		inputs.Rules += contexts[len(contexts)-1].rules
	}
	if !engine.IsRemote(build.Context) {
		inputs.Files = d.candidates(build)
		own := build.Dockerfile + dockerIgnoreFile
		dockers := filepath.Join(build.Context, dockerIgnoreFile)
		podmans := filepath.Join(build.Context, podmanIgnoreFile)
		sources := everything
		if reading != nil {
			sources = reading.Sources()
		}
		add(build.Context, sources, []string{own, dockers, podmans}, []string{own, podmans, dockers})
	}
	for _, name := range slices.Sorted(maps.Keys(build.Contexts)) {
		folder, sources := build.Contexts[name], everything
		if reading != nil {
			sources = reading.SourcesIn(name)
		}
		if !engine.IsRemote(folder) && len(sources) > 0 {
			add(folder, sources, []string{filepath.Join(folder, dockerIgnoreFile)})
		}
	}
	inputs.Skips = func(path string, isFolder bool) bool {
		return !slices.ContainsFunc(contexts, func(each localContext) bool { return each.has(path, isFolder) })
	}
	// A secret is no part of the key of BuildKit's cache, so a new one can only mend a build that has failed.
	for _, secret := range build.Secrets {
		if afterFailure && secret.File != "" {
			inputs.Files = append(inputs.Files, absolute(secret.File))
		}
	}
	return inputs
}

// withMappings adds the files of mappings, less those that the build's ignore file keeps out of whole.
func withMappings(inputs Inputs, mappings []patchbuild.Mapping, whole Inputs) Inputs {
	own := Inputs{Trees: inputs.Trees, Skips: inputs.Skips}
	inputs.Trees, inputs.Rules = slices.Clone(inputs.Trees), inputs.Rules+whole.Rules
	for _, each := range mappings {
		if hostpath.IsFolder(each.Path) || !exists(each.Path) {
			inputs.Trees = append(inputs.Trees, each.Path)
		} else {
			inputs.Files = append(inputs.Files, each.Path)
		}
		inputs.Rules += each.Rules
	}
	inputs.Skips = func(path string, isFolder bool) bool {
		isMapped := slices.ContainsFunc(mappings, func(each patchbuild.Mapping) bool {
			leadsThere := isFolder && hostpath.IsWithin(path, each.Path)
			return leadsThere || hostpath.IsWithin(each.Path, path) && each.Takes(path, isFolder)
		})
		isIgnored := whole.holds(path) && !whole.takes(path, isFolder)
		return !own.takes(path, isFolder) && (!isMapped || isIgnored)
	}
	return inputs
}

func (i Inputs) holds(path string) bool {
	return slices.ContainsFunc(i.Trees, func(tree string) bool { return hostpath.IsWithin(tree, path) })
}

func (i Inputs) takes(path string, isFolder bool) bool {
	return i.holds(path) && (i.Skips == nil || !i.Skips(path, isFolder))
}

// candidates returns the Dockerfile, and the usual names that would take its place if it has one of them.
func (d *Dockerfile) candidates(build engine.Build) []string {
	files := []string{build.Dockerfile}
	for _, name := range dockerfile.Names {
		if other := filepath.Join(build.Context, name); d.File == "" && other != build.Dockerfile {
			files = append(files, other)
		}
	}
	return files
}

// exactReading returns nil if the build may read more than its Dockerfile shows.
func exactReading(build engine.Build, inline string) *dockerfile.Reading {
	if build.ReplacesFrontend() {
		return nil
	}
	reading := dockerfile.Read(dockerfileText(build, inline), dockerfile.OptionsOf(build))
	if reading.Incomplete != nil {
		return nil
	}
	return reading
}

// localContext is what a build reads of one folder.
type localContext struct {
	folder  string
	sources dockerfile.Sources
	// folded are the sources in lower case, since the file system may ignore case.
	folded dockerfile.Sources
	// ignores has an ignore file for each engine that would read another. Either engine may build.
	ignores []*dockerfile.Ignore
	rules   string // It describes the other fields.
}

// newLocalContext takes a list of ignore files for each engine, of which the first that exists counts.
func newLocalContext(folder string, sources dockerfile.Sources, ignoreFiles [][]string) localContext {
	if followsLink(folder, sources) {
		sources = everything
	}
	var ignored [][]string
	for _, each := range ignoreFiles {
		patterns, _ := dockerfile.ReadIgnoreFile(each...) // The build reports a bad file.
		ignored = append(ignored, patterns)
	}
	made := localContext{folder: folder, sources: sources, rules: fmt.Sprintf("%q %q %q\n", folder, sources, ignored)}
	for _, each := range sources {
		made.folded = append(made.folded, dockerfile.Split(strings.ToLower(path.Join(each...))))
	}
	for _, patterns := range slices.CompactFunc(ignored, slices.Equal) {
		ignore, err := dockerfile.NewIgnore(patterns)
		if err != nil {
			ignore, _ = dockerfile.NewIgnore(nil) // The build reports a bad pattern.
		}
		made.ignores = append(made.ignores, ignore)
	}
	return made
}

func (c localContext) has(path string, isFolder bool) bool {
	relative, err := filepath.Rel(c.folder, path)
	if err != nil || !filepath.IsLocal(relative) {
		return false
	}
	name, takes := filepath.ToSlash(relative), dockerfile.Sources.Covers
	if isFolder {
		takes = dockerfile.Sources.Touches
	}
	isSent := func(ignore *dockerfile.Ignore) bool { return !ignore.Skips(name, isFolder) }
	return (takes(c.sources, name) || takes(c.folded, strings.ToLower(name))) && slices.ContainsFunc(c.ignores, isSent)
}

// followsLink reports whether a source names a link or passes through one. That may lead anywhere in the context.
func followsLink(folder string, sources dockerfile.Sources) bool {
	files := os.DirFS(folder)
	isLink := func(name string) bool {
		info, err := fs.Lstat(files, name)
		return err == nil && info.Mode().Type() == fs.ModeSymlink
	}
	for _, source := range sources {
		for depth := range source {
			pattern := path.Join(source[:depth+1]...)
			matches, _ := fs.Glob(files, pattern) // The build reports a bad pattern.
			// Glob misses a link whose target is absolute, and so lies in the context only for the build.
			if isLink(pattern) || slices.ContainsFunc(matches, isLink) {
				return true
			}
		}
	}
	return false
}

// onlyPodmansPatterns returns the text of podman's ignore file, if the build has none that Docker would read.
func onlyPodmansPatterns(build engine.Build) string {
	hasDockers := exists(filepath.Join(build.Context, dockerIgnoreFile)) || exists(build.Dockerfile+dockerIgnoreFile)
	if hasDockers || engine.IsRemote(build.Context) {
		return ""
	}
	text, _ := os.ReadFile(filepath.Join(build.Context, podmanIgnoreFile)) // Most contexts have none.
	return string(text)
}
