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
	project, err := describe(folder)
	if err == nil {
		project.Files = append(project.Files, filepath.Join(folder, FileName)) // It would count, were it written.
	}
	return project, err
}

// describe finds the images of the current folder, which has no devload.yaml.
func describe(folder string) (*Project, error) {
	switch {
	case mayExist(skaffoldFileName):
		return fromSkaffold(skaffoldFileName)
	case mayExist("devload.yml"):
		return nil, problem.Config.Errorf("devload reads %s, not devload.yml; rename the file", FileName)
	case mayExist("Dockerfile"):
		return &Project{Targets: []build.Target{{Name: image.DefaultName(filepath.Base(folder)), Dockerfile: &build.Dockerfile{Context: folder}}}}, nil
	}
	if targets := goPrograms(folder); len(targets) > 0 {
		return &Project{Targets: targets}, nil
	}
	return nil, problem.Config.Errorf("there is nothing to build in %s: it has no %s, skaffold.yaml, Dockerfile or Go main package; change to the project's folder, or pass -f FILE", folder, FileName)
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
	var known []string
	for _, target := range p.Targets {
		known = append(known, target.Name)
	}
	for _, name := range names {
		if !slices.ContainsFunc(known, func(k string) bool { return answersTo(k, name) }) {
			return nil, problem.Usage.Errorf("the project has no image %q; it has %s (`devload build --as NAME` gives a build another name)", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(p.Targets), func(target build.Target) bool {
		return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return answersTo(target.Name, name) })
	}), nil
}

// HasSeveralIn reports whether tags tell images of the project apart within a repository, given in its full form.
func (p *Project) HasSeveralIn(repository string) bool {
	return len(slices.DeleteFunc(slices.Clone(p.Targets), func(target build.Target) bool {
		name, _ := image.ParseName(target.Name)
		return name.Repository() != repository
	})) > 1
}

func answersTo(target, asked string) bool {
	has, _ := image.ParseName(target)
	wanted, err := image.ParseName(asked)
	return err == nil && (has == wanted || Repository(asked) == asked && has.Repository() == wanted.Repository())
}
