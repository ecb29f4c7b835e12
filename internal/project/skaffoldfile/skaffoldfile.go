// Package skaffoldfile reads the artifacts of skaffold's file, by skaffold's rules.
package skaffoldfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/spec"
)

// Find returns the folder's file, or nothing.
func Find(folder string) string { return spec.FirstFile(folder, "skaffold.yaml", "skaffold.yml") }

// Recognises reports whether a file's first document is skaffold's.
func Recognises(document yamlfile.Document) bool {
	return strings.HasPrefix(document.Child("apiVersion").Root.Value, "skaffold/")
}

// reader collects the configs of a file, and of the files that it requires.
type reader struct {
	options spec.Options
	env     environment
	project spec.Project

	// visited holds the active profiles of each config that was read, by its place.
	visited  map[string][]string
	profiles []string // The names of all profiles, whether active or not.
}

// config is one document, with its profiles applied.
type config struct {
	yamlfile.Document
	// folder is where its paths start.
	folder string
}

// inclusion says how a file is to be read.
type inclusion struct {
	path     string
	folder   string   // Where its paths start.
	configs  []string // None means all.
	profiles []string
}

// Read runs none of the file's commands.
func Read(ctx context.Context, path string, options spec.Options) (spec.Project, error) {
	env, err := readEnvironment(options.Folder)
	if err != nil {
		return spec.Project{}, err
	}
	if len(options.Profiles) == 0 {
		options.Profiles = strings.FieldsFunc(env.get("SKAFFOLD_PROFILE"), func(r rune) bool { return r == ',' })
	}
	r := &reader{options: options, env: env, visited: map[string][]string{}}
	r.project.Files = []string{env.file}
	if err := r.addFile(ctx, inclusion{path: path, folder: options.Folder, profiles: options.Profiles}); err != nil {
		return spec.Project{}, err
	}
	if err := r.checkProfilesExist(path); err != nil {
		return spec.Project{}, err
	}
	if len(r.project.Images) == 0 {
		return spec.Project{}, cmp.Or(r.project.Unread, r.nothingToBuild(path))
	}
	r.checkRequires()
	r.applyDestinationVariables()
	return r.project, nil
}

func (r *reader) nothingToBuild(path string) error {
	if len(r.profiles) > 0 {
		return problem.Config.Errorf("%s has no build.artifacts; add one, or choose a profile that has: %s",
			path, strings.Join(r.profiles, ", "))
	}
	return problem.Config.Errorf(
		"%s has no build.artifacts; add one, or write a devload.yaml with `devload init`", path)
}

func (r *reader) checkProfilesExist(path string) error {
	for _, name := range r.options.Profiles {
		if r.project.Unread == nil && !slices.Contains(r.profiles, strings.TrimPrefix(name, "-")) {
			return problem.Usage.Errorf("%s has no profile %q; it has %s",
				path, name, cmp.Or(strings.Join(r.profiles, ", "), "none"))
		}
	}
	return nil
}

func (r *reader) addFile(ctx context.Context, file inclusion) error {
	absolute, err := filepath.Abs(file.path)
	if err != nil {
		return err
	}
	if !slices.Contains(r.project.Files, absolute) {
		r.project.Files = append(r.project.Files, absolute)
	}
	documents, err := yamlfile.ReadProjectFile(file.path)
	if err != nil {
		return err
	}
	lacking := slices.Clone(file.configs)
	for _, document := range documents {
		name := document.Child("metadata", "name").Root.Value
		lacking = slices.DeleteFunc(lacking, func(each string) bool { return each == name })
		if len(file.configs) > 0 && !slices.Contains(file.configs, name) {
			continue
		}
		if err := r.addConfig(ctx, document, absolute, file); err != nil {
			return err
		}
	}
	for _, name := range lacking {
		r.warn(fmt.Sprintf("%s has no config called %s, though it is required", file.path, name))
	}
	return nil
}

func (r *reader) warn(warnings ...string) {
	r.project.Warnings = append(r.project.Warnings, warnings...)
}

func (r *reader) addConfig(ctx context.Context, document yamlfile.Document, absolute string, file inclusion) error {
	applied, profiles, err := r.applyProfiles(document, file.profiles)
	if err != nil {
		return err
	}
	var active []string
	for _, each := range profiles {
		active = append(active, each.Name)
	}
	slices.Sort(active)
	place := fmt.Sprint(absolute, ":", document.Root.Line)
	earlier, isVisited := r.visited[place]
	if isVisited && !slices.Equal(earlier, active) {
		return document.Errorf(document.Root,
			"this config is required twice, with the profiles %q and %q; give it the same both times", earlier, active)
	}
	if isVisited {
		return nil
	}
	r.visited[place] = active

	own := config{Document: applied, folder: file.folder}
	requirements, err := own.Child("requires").Entries("requires")
	if err != nil {
		return err
	}
	for _, entry := range requirements {
		if err := r.addRequired(ctx, entry, file, active); err != nil {
			return err
		}
	}
	r.warnOfUnread(own)
	r.addForwards(own)
	if err := r.addDestination(own, profiles); err != nil {
		return err
	}
	return r.addBuild(own)
}

type requirementKeys struct {
	Path           string   `yaml:"path"`
	Configs        []string `yaml:"configs"`
	Git            *gitKeys `yaml:"git"`
	ActiveProfiles []struct {
		Name        string   `yaml:"name"`
		ActivatedBy []string `yaml:"activatedBy"`
	} `yaml:"activeProfiles"`
}

// profiles returns the profiles to turn on in the required config, given the requiring config's active profiles.
func (k requirementKeys) profiles(active []string) []string {
	isActive := func(name string) bool { return slices.Contains(active, name) }
	var names []string
	for _, each := range k.ActiveProfiles {
		if len(each.ActivatedBy) == 0 || slices.ContainsFunc(each.ActivatedBy, isActive) {
			names = append(names, each.Name)
		}
	}
	return names
}

func (r *reader) addRequired(ctx context.Context, entry yamlfile.Document, from inclusion, active []string) error {
	keys, err := yamlfile.Decode[requirementKeys](entry)
	if err != nil {
		return err
	}
	if len(yamlfile.UnknownKeys[requirementKeys](entry.Root)) == 0 { // Otherwise locate refuses the entry.
		r.warn(notHonoured[requirementKeys](entry)...)
	}
	required := from
	required.configs = keys.Configs
	required.profiles = append(keys.profiles(active), r.options.Profiles...)

	path, err := r.locate(ctx, entry, keys, from.path)
	if err != nil {
		r.project.Unread = errors.Join(r.project.Unread, entry.Errorf(entry.Root, "%s", err))
		r.project.Partial = true
		return nil
	}
	if !spec.MayExist(path) {
		return entry.Errorf(entry.Root, "the required file %s does not exist; check its path", path)
	}
	if path != from.path {
		required.path = path
		required.folder, err = filepath.Abs(filepath.Dir(path))
		if err != nil {
			return err
		}
	}
	return r.addFile(ctx, required)
}

// locate returns the path of a required file. It fails for a remote file that cannot be fetched.
func (r *reader) locate(
	ctx context.Context, entry yamlfile.Document, keys requirementKeys, from string,
) (path string, err error) {
	unknown := yamlfile.UnknownKeys[requirementKeys](entry.Root)
	switch {
	case len(unknown) > 0:
		return "", fmt.Errorf("devload does not fetch configs by %s; require a path or a Git repository",
			unknown[0].Value)
	case strings.Contains(keys.Path, "://"):
		return "", errors.New("devload does not fetch configs by URL; require a path or a Git repository")
	case keys.Git != nil:
		checkout, err := r.checkOut(ctx, *keys.Git)
		if err != nil {
			return "", err
		}
		path = filepath.Join(checkout, keys.Git.Path)
	case keys.Path == "":
		return from, nil
	default:
		path = hostpath.Expand(filepath.Dir(from), keys.Path)
	}
	if hostpath.IsFolder(path) {
		return cmp.Or(Find(path), filepath.Join(path, "skaffold.yaml")), nil
	}
	return path, nil
}
