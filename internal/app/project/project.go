// Package project reads what a project builds.
package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/build"
	"github.com/devload/devload/pkg/image"
)

// FileName is a project's file, which is optional.
const FileName = "devload.yaml"

// defaultTag is not latest, which would make pods pull.
const defaultTag = "dev"

// Project is the images of one folder. Its paths are absolute.
type Project struct {
	Targets []build.Target
	Files   []string // Those that describe it.

	discovered []discovered // The same images as Targets, unless they come from a devload.yaml.
}

// Home identifies the project of a file, or with none, of the current folder.
func Home(file string) (string, error) {
	path, err := filepath.Abs(file)
	if file == "" {
		path = filepath.Join(path, FileName)
	}
	if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(folder, filepath.Base(path))
	}
	return path, err
}

// Load reads the file, or with none, whatever describes the current folder.
func Load(file string) (*Project, error) {
	if file != "" {
		return fromFile(file)
	}
	folder, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	if mayExist(FileName) {
		return fromFile(FileName)
	}
	project, err := discover(folder)
	if err == nil {
		// dev watches these files, and so notices when the user writes a devload.yaml.
		project.Files = append(project.Files, filepath.Join(folder, FileName))
	}
	return project, err
}

// mayExist is also true of a path that cannot be examined, so that reading it reports why.
func mayExist(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// WithDefaultTag gives a name that has no tag the tag dev.
func WithDefaultTag(name string) string {
	if Repository(name) == name {
		return name + ":" + defaultTag
	}
	return name
}

// WithTag replaces a name's tag and keeps its spelling.
func WithTag(name, tag string) string { return Repository(name) + ":" + tag }

// Repository is a name without its tag, as it was spelt.
func Repository(name string) string {
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		return name[:colon]
	}
	return name
}

// Select returns the targets that have these names, with or without the tag. No names means all.
func (p *Project) Select(names []string) ([]build.Target, error) {
	for _, name := range names {
		if !p.has(name) {
			return nil, problem.Usage.Errorf(
				"the project has no image %q; it has %s (a load can give a build another name)", name, p.names())
		}
	}
	var selected []build.Target
	for _, target := range p.Targets {
		isAsked := slices.ContainsFunc(names, func(name string) bool { return matches(target, name) })
		if isAsked || len(names) == 0 {
			selected = append(selected, target)
		}
	}
	return selected, nil
}

func (p *Project) has(name string) bool {
	return slices.ContainsFunc(p.Targets, func(target build.Target) bool { return matches(target, name) })
}

func (p *Project) names() string {
	var names []string
	for _, target := range p.Targets {
		names = append(names, target.Name)
	}
	return strings.Join(names, ", ")
}

// HasSeveralIn reports whether the project has more than one image in a repository, given in its full form.
func (p *Project) HasSeveralIn(repository string) bool {
	count := 0
	for _, target := range p.Targets {
		name, _ := image.ParseName(target.Name)
		if name.Repository() == repository {
			count++
		}
	}
	return count > 1
}

// matches reports whether a name means the target. A name without a tag matches any tag.
func matches(target build.Target, asked string) bool {
	wanted, err := image.ParseName(asked)
	if err != nil {
		return false
	}
	name, _ := image.ParseName(target.Name)
	if Repository(asked) == asked {
		return name.Repository() == wanted.Repository()
	}
	return name == wanted
}
