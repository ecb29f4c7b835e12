// Package composefile reads the services that a compose project builds, through Compose's own library.
package composefile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/cli"
	"github.com/compose-spec/compose-go/v2/consts"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
)

// signOfABuild matches a key that builds, or that leads to another file.
var signOfABuild = regexp.MustCompile(`\b(build|include|extends)['"]?\s*:`)

// Find returns the folder's first file, or nothing. It passes over a project that only runs others' images.
func Find(folder string) string {
	env, _ := readEnvironment(nil, folder) // Reading the project reports a failure.
	paths := filesOf(folder, env)
	for _, each := range paths {
		text, err := yamlfile.ReadProjectText(each)
		if err != nil || signOfABuild.Match(text) {
			return paths[0]
		}
	}
	return ""
}

// filesOf returns the files that Compose would merge in the folder.
func filesOf(folder string, env types.Mapping) (paths []string) {
	if env[consts.ComposeFilePath] != "" {
		separator := cmp.Or(env[consts.ComposePathSeparator], string(os.PathListSeparator))
		for listed := range strings.SplitSeq(env[consts.ComposeFilePath], separator) {
			paths = append(paths, hostpath.Resolve(folder, listed))
		}
	} else {
		paths = []string{
			spec.FirstFile(folder, cli.DefaultFileNames...), spec.FirstFile(folder, cli.DefaultOverrideFileNames...),
		}
	}
	if !spec.MayExist(paths[0]) {
		return nil
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// Recognises reports whether a file's first document is Compose's.
func Recognises(document yamlfile.Document) bool {
	return document.Child("services").Root.Kind != 0 || document.Child("include").Root.Kind != 0
}

// ReadFound is for a folder in which Find has found a file.
func ReadFound(ctx context.Context, _ string, options spec.Options) (spec.Project, error) {
	env, err := readEnvironment(nil, options.Folder)
	if err != nil {
		return spec.Project{}, err
	}
	project, err := read(ctx, filesOf(options.Folder, env), env, options)
	for _, name := range append([]string{".env"}, cli.DefaultOverrideFileNames...) {
		project.Files = append(project.Files, filepath.Join(options.Folder, name))
	}
	return project, err
}

// Read merges just these files, as `docker compose -f` does.
func Read(ctx context.Context, paths []string, options spec.Options) (spec.Project, error) {
	project, err := read(ctx, paths, nil, options)
	project.Partial = true
	return project, err
}

func read(ctx context.Context, paths []string, known types.Mapping, options spec.Options) (spec.Project, error) {
	if len(paths) == 0 {
		return spec.Project{}, problem.Config.Errorf("the compose file is gone; check COMPOSE_FILE")
	}
	folder, err := filepath.Abs(filepath.Dir(paths[0]))
	if err != nil {
		return spec.Project{}, err
	}
	env, err := readEnvironment(known, folder)
	if err != nil {
		return spec.Project{}, err
	}
	text := &sources{env: env, unset: map[string]string{}}
	for _, path := range paths {
		if err := text.add(path, folder); err != nil {
			return spec.Project{}, err
		}
	}
	model, err := load(ctx, paths, text, false)
	// The library may be older than the user's Compose. Unknown keys get a warning.
	if err != nil && strings.Contains(err.Error(), "Additional property") {
		model, err = load(ctx, paths, text, true)
	}
	if err != nil {
		return spec.Project{}, text.withPlace(err)
	}

	active := options.Profiles
	if len(active) == 0 {
		active = strings.FieldsFunc(env[consts.ComposeProfiles], func(r rune) bool { return r == ',' || r == ' ' })
	}
	project := spec.Project{Files: append(text.paths, filepath.Join(folder, ".env"))}
	project.Warnings = slices.Concat(
		unknownProfiles(model, active), text.unsetWarnings(model), text.unknownElsewhere(model))
	if options.Purpose == spec.ToDevelop {
		project.Warnings = append(project.Warnings, unbuiltButWatched(model, text, active)...)
	}
	project.Images = images(model, text, active)
	project.Ports = portsOf(model, text, active)
	switch {
	case len(project.Images) == 0:
		return project, problem.Config.Errorf(
			"%s has no service with a `build`, so %w", paths[0], spec.ErrNoImages)
	case len(project.Images) > spec.MaxImages:
		return project, problem.Config.Errorf("%s has more than %d images", paths[0], spec.MaxImages)
	}
	return project, nil
}

// load takes the services of all profiles, and leaves out what only running them needs.
func load(ctx context.Context, paths []string, text *sources, isLenient bool) (_ *types.Project, err error) {
	// The library trusts the type of each value that it has not validated.
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("a value has the wrong type (%v); `docker compose config` shows which", failure)
		}
	}()
	options, err := cli.NewProjectOptions(paths,
		cli.WithEnv(text.env.Values()),
		cli.WithProfiles([]string{"*"}),
		cli.WithConsistency(false),
		cli.WithoutEnvironmentResolution,
		cli.WithLoadOptions(func(options *loader.Options) {
			options.SkipValidation = isLenient
			if options.Interpolate != nil {
				options.Interpolate.Substitute = text.substitute
			}
		}))
	if err != nil {
		return nil, err
	}
	return options.LoadProject(ctx)
}

func unknownProfiles(model *types.Project, active []string) (warnings []string) {
	known := map[string]bool{"*": true}
	for service := range maps.Values(model.Services) {
		for _, name := range service.Profiles {
			known[name] = true
		}
	}
	for _, name := range slices.Compact(slices.Clone(active)) {
		if !known[name] {
			warnings = append(warnings, fmt.Sprintf("no service has the profile %s", name))
		}
	}
	return warnings
}
