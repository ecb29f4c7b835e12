package project

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/driver/engine"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/build/dockerfile"
	"github.com/devload/devload/pkg/build/patchbuild"
)

// mostNamed is how many of the files that an image lacks are named in a warning.
const mostNamed = 5

// notSource matches the names of files that lie beside a program and are no part of it.
var notSource = regexp.MustCompile(
	`(?i)^(\.|(docker-)?compose\b|docker-bake\.|skaffold\.|devload\.|readme|licen[cs]e|changelog|contributing)`)

// checkMappings warns of the files that the project's own tool would put into containers, and that pods will lack.
// Only dev brings those that no COPY takes, and only for a Dockerfile's image.
func checkMappings(ctx context.Context, image *spec.Image, options Options) {
	if len(image.Mappings) == 0 {
		return
	}
	plain, _ := spec.Unwrap(image.Builder)
	builder, isDockerfile := plain.(*build.Dockerfile)
	if !isDockerfile {
		image.Mappings = nil
		return
	}
	reading := builder.Read(options.Args)
	copied := copiedFiles{builder: builder, sources: reading.Sources(), skips: builder.Inputs(ctx, false).Skips}
	warn := func(format string, values ...any) {
		image.Warnings = append(slices.Clip(image.Warnings), fmt.Sprintf(format, values...))
	}
	for _, each := range image.Mappings {
		start := fmt.Sprintf("%s: only `devload dev` honours this %s", each.Place, each.How)
		switch {
		case copied.isIgnored(each.Path):
			warn("%s: devload does not honour this %s, since .dockerignore keeps %s out of %s",
				each.Place, each.How, spell(each.Path), image.Name)
		case options.Purpose == spec.ToDevelop:
		case reading.Incomplete != nil || engine.IsRemote(builder.Context):
			warn("%s, so %s has only what its Dockerfile copies of %s", start, image.Name, spell(each.Path))
		default:
			if lacking := copied.lacking(each, each.Path); len(lacking) > 0 {
				warn("%s, and the Dockerfile does not copy %s into %s; add a COPY for what its pods need",
					start, listSome(lacking), image.Name)
			}
		}
	}
}

func listSome(paths []string) string {
	var names []string
	for _, each := range paths[:min(len(paths), mostNamed)] {
		names = append(names, spell(each))
	}
	if len(paths) > mostNamed {
		return fmt.Sprintf("%s or %d more", strings.Join(names, ", "), len(paths)-mostNamed)
	}
	return strings.Join(names, ", ")
}

// spell shortens a path, unless that would leave only a dot, which is easy to miss in a sentence.
func spell(path string) string {
	if short := hostpath.Shorten(path); short != "." {
		return short
	}
	return path
}

// copiedFiles are the files that a Dockerfile takes from this machine.
type copiedFiles struct {
	builder *build.Dockerfile
	sources dockerfile.Sources
	skips   func(path string, isFolder bool) bool // What .dockerignore keeps out.
}

func (c copiedFiles) isIgnored(path string) bool {
	return hostpath.IsWithin(c.builder.Context, path) && c.skips(path, hostpath.IsFolder(path))
}

// lacking returns the topmost paths of a mapping, at or below path, from which no file reaches the image.
func (c copiedFiles) lacking(mapping patchbuild.Mapping, path string) (paths []string) {
	isRoot, isFolder := path == mapping.Path, hostpath.IsFolder(path)
	all, some := c.takes(path)
	switch {
	case all, c.isIgnored(path), !isRoot && (isBesideTheProgram(path) || !mapping.Takes(path, isFolder)):
		return nil
	case !some && isRoot, !isFolder:
		return []string{path}
	}
	entries, _ := os.ReadDir(path) // What cannot be read cannot be mapped.
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink == 0 {
			paths = append(paths, c.lacking(mapping, filepath.Join(path, entry.Name()))...)
		}
		if !some && len(paths) > 0 {
			return []string{path}
		}
	}
	return paths
}

// takes reports whether the build reads all of a path, and whether it reads any of it. A named context counts as read.
func (c copiedFiles) takes(path string) (all, some bool) {
	if hostpath.IsWithin(c.builder.Context, path) {
		relative, _ := filepath.Rel(c.builder.Context, path)
		all, some = c.sources.Covers(filepath.ToSlash(relative)), c.sources.Touches(filepath.ToSlash(relative))
	} else {
		some = hostpath.IsWithin(path, c.builder.Context)
	}
	for _, named := range c.builder.Contexts {
		if !engine.IsRemote(named) {
			folder := hostpath.Resolve(c.builder.Dir, named)
			all, some = all || hostpath.IsWithin(folder, path), some || hostpath.IsWithin(path, folder)
		}
	}
	return all, some || all
}

func isBesideTheProgram(path string) bool {
	_, isDockerfile := dockerfileVariant(filepath.Base(path))
	return isDockerfile || notSource.MatchString(filepath.Base(path))
}
