// Package bakefile reads the targets of a bake file. buildx itself resolves it, since it is a language of its own.
package bakefile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/driver/buildtool"
	"github.com/devload/devload/internal/project/spec"
)

// usualNames are the files that buildx reads by default, in its order.
var usualNames = []string{
	"docker-bake.json", "docker-bake.hcl", "docker-bake.override.json", "docker-bake.override.hcl",
}

// Find returns the first of the folder's files, or nothing.
func Find(folder string) string { return spec.FirstFile(folder, usualNames...) }

// HasUsualName reports whether buildx would read a file of that name by default.
func HasUsualName(path string) bool { return slices.Contains(usualNames, filepath.Base(path)) }

// Recognises reports whether a JSON file is bake's.
func Recognises(document yamlfile.Document) bool { return document.Child("target").Root.Kind != 0 }

// ReadFound merges the folder's files of the usual names.
func ReadFound(ctx context.Context, _ string, options spec.Options) (spec.Project, error) {
	var paths []string
	for _, name := range usualNames {
		paths = append(paths, filepath.Join(options.Folder, name))
	}
	isAbsent := func(path string) bool { return !spec.MayExist(path) }
	project, err := read(ctx, slices.DeleteFunc(slices.Clone(paths), isAbsent), options)
	project.Files = paths
	return project, err
}

// Read merges just these files, which may include compose files. As with bake, paths start at the working folder.
func Read(ctx context.Context, paths []string, options spec.Options) (spec.Project, error) {
	var absolute []string
	for _, path := range paths {
		absolute = append(absolute, hostpath.Resolve(options.Folder, path))
	}
	return read(ctx, absolute, options)
}

// definition is what `docker buildx bake --print` prints.
type definition struct {
	Group map[string]struct {
		Targets []string `json:"targets"`
	} `json:"group"`
	Target map[string]json.RawMessage `json:"target"`
}

var targetName = regexp.MustCompile(`^\w[\w-]*$`)

// read takes the default group, and then each name that is not in it. Not every buildx can list all targets.
func read(ctx context.Context, paths []string, options spec.Options) (spec.Project, error) {
	project := spec.Project{Files: paths, Partial: true}
	usual, usualErr := resolve(ctx, paths, options.Folder, "default")
	all := newTargets(paths[0], options.Folder)
	if err := all.add(usual, "default", false); err != nil {
		return project, err
	}
	for _, name := range options.Names {
		if !targetName.MatchString(name) || all.isAsked(name) {
			continue
		}
		named, err := resolve(ctx, paths, options.Folder, name)
		if err != nil && !errors.Is(err, errNoTarget) { // The name may mean an image and not a target.
			return project, err
		}
		if err := all.add(named, name, true); err != nil {
			return project, err
		}
	}
	project.Images = all.images()
	project.Warnings = append(all.passedOver(), all.unknownKeys(paths)...)
	switch {
	case len(project.Images) > spec.MaxImages:
		return project, problem.Config.Errorf("%s has more than %d images", paths[0], spec.MaxImages)
	case len(project.Images) > 0:
		return project, nil
	case usualErr != nil && !errors.Is(usualErr, errNoTarget):
		return project, usualErr
	}
	return project, problem.Config.Errorf(
		"%s has no target or group called %s, so %w; name one, as in `devload build api`",
		paths[0], strings.Join(append(slices.Clone(options.Names), "default"), " or "), spec.ErrNoImages)
}

var errNoTarget = errors.New("there is no such target")

func resolve(ctx context.Context, paths []string, folder, name string) (resolved definition, err error) {
	args := []string{"buildx", "bake", "--print"}
	for _, path := range paths {
		args = append(args, "--file="+path)
	}
	var printed bytes.Buffer
	cmd := buildtool.Command(ctx, "docker", append(args, "--", name)...)
	cmd.Dir = folder
	cmd.Stdout = &printed
	err = buildtool.Run(cmd, io.Discard)
	if err == nil {
		err = json.Unmarshal(printed.Bytes(), &resolved)
	}
	switch {
	case err == nil:
		return resolved, nil
	case err.Error() == "failed to find target "+name:
		return resolved, errNoTarget
	case ctx.Err() == nil && !buildtool.HasBuildx(ctx):
		return resolved, problem.Config.Errorf(
			"%s can be read only by `docker buildx bake`; %w", paths[0], spec.ErrNoTool)
	}
	return resolved, problem.Config.Errorf("read %s with `docker buildx bake --print`: %w", paths[0], err)
}

// members are the targets that a name stands for.
func (d definition) members(name string) []string {
	seen := map[string]bool{}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		if !seen[queue[0]] {
			seen[queue[0]] = true
			queue = append(queue, d.Group[queue[0]].Targets...)
		}
	}
	maps.DeleteFunc(seen, func(name string, _ bool) bool { return d.Target[name] == nil })
	return slices.Sorted(maps.Keys(seen))
}
