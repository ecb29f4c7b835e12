package project

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/skaffoldfile"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/workload/forward"
	"github.com/devload/devload/pkg/image"
)

// formatVersion is the version of devload.yaml's format. A file that states none has version 1.
const formatVersion = 1

type projectFile struct {
	Version int         `yaml:"version"`
	Images  []imageKeys `yaml:"images"`
	Forward []string    `yaml:"forward,omitempty"`
	Preload []string    `yaml:"preload,omitempty"`

	Namespace string      `yaml:"namespace,omitempty"`
	Deploy    *deployKeys `yaml:"deploy,omitempty"`
}

// misspeltFileName is found too, so that its owner learns why it does not count.
const misspeltFileName = "devload.yml"

func findOwnFile(folder string) string {
	if spec.MayExist(filepath.Join(folder, FileName)) {
		return filepath.Join(folder, FileName)
	}
	if skaffoldfile.Find(folder) != "" {
		return ""
	}
	return spec.FirstFile(folder, misspeltFileName)
}

func readFoundOwnFile(ctx context.Context, path string, options spec.Options) (spec.Project, error) {
	if filepath.Base(path) == misspeltFileName {
		return spec.Project{}, problem.Config.Errorf(
			"devload reads %s, not %s; rename the file", FileName, misspeltFileName)
	}
	return readOwnFile(ctx, path, options)
}

// decodeVersioned looks at the version first, since a later format may have keys that this one lacks.
func decodeVersioned[File any](documents []yamlfile.Document) (file File, err error) {
	if len(documents) == 0 {
		return file, nil
	}
	document := documents[0]
	if len(documents) > 1 {
		return file, document.Errorf(documents[1].Root, "a second document starts here; join the two into one")
	}
	version := yamlfile.Child(document.Root, "version")
	if version.Value != "" && version.Value != fmt.Sprint(formatVersion) {
		return file, document.Errorf(version,
			"this devload reads version %d, not %s; upgrade devload", formatVersion, version.Value)
	}
	return yamlfile.DecodeStrict[File](document)
}

func readOwnFile(ctx context.Context, path string, options spec.Options) (spec.Project, error) {
	documents, err := yamlfile.ReadProjectFile(path)
	if err != nil {
		return spec.Project{}, err
	}
	if len(documents) > 0 && skaffoldfile.Recognises(documents[0]) {
		return skaffoldfile.Read(ctx, path, options)
	}
	file, err := decodeVersioned[projectFile](documents)
	if err != nil {
		return spec.Project{}, err
	}
	if len(documents) == 0 && filepath.Base(path) != FileName {
		return spec.Project{}, problem.Config.Errorf("%s is empty; name the project's file, or fill this one", path)
	}
	if len(documents) == 0 {
		return spec.Project{}, listsNoImages(path)
	}
	if len(file.Images) > spec.MaxImages {
		return spec.Project{}, problem.Config.Errorf("%s lists more than %d images", path, spec.MaxImages)
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return spec.Project{}, err
	}
	read, err := file.project(documents[0], base(filepath.Dir(absolute)), options.Purpose)
	if err != nil {
		return spec.Project{}, err
	}
	if len(read.Images) == 0 && len(settingsIn(read)) == 0 {
		return spec.Project{}, listsNoImages(path)
	}
	read.Files = []string{absolute}
	return read, nil
}

func listsNoImages(path string) error {
	return problem.Config.Errorf("%s lists no images; add them under `images:`, each with a name", path)
}

// project checks the file's values. The document supplies the lines for errors.
func (f projectFile) project(
	document yamlfile.Document, folder base, purpose spec.Purpose,
) (read spec.Project, err error) {
	read.Images, err = ownImages(f.Images, document.Child("images"), folder)
	if err != nil {
		return read, err
	}
	read.Forwards, err = ownForwards(f.Forward, document.Child("forward"))
	if err != nil {
		return read, err
	}
	read.Preload, err = ownPreload(f.Preload, document.Child("preload"))
	if err != nil {
		return read, err
	}
	read.Destination.Namespaces, err = ownNamespace(f.Namespace, document.Child("namespace"))
	if err != nil {
		return read, err
	}
	read.Deploy, err = ownDeploy(f.Deploy, document.Child("deploy"), folder)
	if err != nil {
		return read, err
	}
	// Only dev deploys, so a build may run in a copy of the project that lacks the manifests.
	err = checkWatched(document.Child("deploy", "watch"), folder)
	if err != nil && purpose != spec.ToDevelop {
		read.Warnings = []string{err.Error()}
		return read, nil
	}
	return read, err
}

func ownForwards(entries []string, list yamlfile.Document) (rules []forward.Rule, _ error) {
	for i, entry := range entries {
		rule, err := forward.Parse(entry)
		if err == nil {
			err = forward.CheckFree(rule, rules)
		}
		if err != nil {
			return nil, list.Errorf(list.Root.Content[i], "%s", err)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// ownImages turns devload.yaml's entries into images. The list supplies the lines for errors.
func ownImages(entries []imageKeys, list yamlfile.Document, folder base) ([]spec.Image, error) {
	project := &Project{}
	seen := map[image.Name]bool{}
	for i, keys := range entries {
		target, err := keys.target(folder)
		if err == nil && seen[parsed(target.Name)] {
			err = fmt.Errorf("%s is listed twice; give each image its own name", target.Name)
		}
		found := spec.Image{Target: target, Place: list.Place(list.Root.Content[i])}
		if err == nil {
			err = keys.applyLiveKeys(&found)
		}
		if err != nil {
			return nil, list.Errorf(list.Root.Content[i], "%s", err)
		}
		seen[parsed(target.Name)] = true
		project.Images = append(project.Images, found)
	}
	for i, keys := range entries {
		if len(keys.Needs) == 0 {
			continue
		}
		needing := withNeeds{Builder: project.Images[i].Builder}
		for _, name := range keys.Needs {
			bases, err := project.Select([]string{name})
			if err != nil {
				return nil, list.Errorf(list.At(list.Root.Content[i]).Child("needs").Root,
					"%q is not one of this file's images, which are %s", name, strings.Join(project.Names(), ", "))
			}
			for _, each := range bases {
				needing.names = append(needing.names, each.Name)
			}
		}
		project.Images[i].Builder = needing
	}
	return project.Images, nil
}
