// Package project finds the file that says what a project builds, and has the right reader read it.
package project

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/spec"
)

// FileName is a project's file, which is optional.
const FileName = "devload.yaml"

// Project is the images of one folder.
type Project struct {
	spec.Project
	// Notes say which file was chosen, where that is not obvious.
	Notes []string

	// otherFile is the first file of another tool that was passed over, if any.
	otherFile string
}

// Options say which project to read, and how.
type Options struct {
	// File is of any kind that devload reads. Empty means whatever describes the current folder, or one above it.
	File string
	// EarlierFiles were named before File. Only compose and bake files are merged.
	EarlierFiles []string
	// Context is the folder of a Dockerfile's build, as on Docker's command line, or the folder of a Go program.
	// With ".", the search for a project does not go up, and WantsDockerfile is implied.
	Context string

	Purpose     spec.Purpose
	Profiles    []string
	Names       []string
	Args        map[string]string // The build arguments that win over the project's.
	KubeContext func() string
	// WantsDockerfile lets a bare Dockerfile win over a compose or bake file that builds it.
	WantsDockerfile bool
	// WantsOneImage lets a bare Dockerfile win if the compose or bake file has several images.
	WantsOneImage bool
}

func (o Options) forReader(folder string) spec.Options {
	return spec.Options{
		Folder: folder, Purpose: o.Purpose, Profiles: o.Profiles, Names: o.Names, KubeContext: o.KubeContext,
	}
}

// Home returns the path that identifies a file's project. With no file, it identifies the current folder's project.
// A Dockerfile, compose file or bake file belongs to the current folder's project, so a plain load finds its builds.
func Home(file string) (string, error) {
	path, err := filepath.Abs(file)
	if file == "" || isForDockerTools(file) {
		path, err = os.Getwd()
		path = filepath.Join(cmp.Or(findProjectFolder(path), path), FileName)
	}
	folder, linkErr := filepath.EvalSymlinks(filepath.Dir(path))
	if linkErr == nil {
		path = filepath.Join(folder, filepath.Base(path))
	}
	return path, err
}

func isForDockerTools(file string) bool {
	if IsDockerfile(file) {
		return true
	}
	if !isRegularFile(file) {
		return false // A pipe can be read only once.
	}
	named, _ := kindOf(file) // A build reports a failure.
	return named == composeKind || named == bakeKind
}

// Load finds and reads a project. It runs none of the project's commands.
func Load(ctx context.Context, options Options) (*Project, error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	staysHere := options.Context != "" && filepath.Clean(options.Context) == "."
	if staysHere {
		options.Context, options.WantsDockerfile = "", true
	}
	if options.File != "" || options.Context != "" {
		return loadNamed(ctx, here, options)
	}
	folder := findProjectFolder(here)
	if folder == "" || staysHere && folder != here {
		return nil, nothingToBuild(here)
	}
	project, err := loadFolder(ctx, folder, options)
	if err != nil {
		return nil, err
	}
	isListed := func(each spec.Image) bool { return each.Place != "" }
	if !slices.ContainsFunc(project.Images, isListed) {
		above := findProjectFolder(folderAbove(folder))
		project.Warnings = append(project.Warnings, settingsPassedOver(ctx, project.Images, above)...)
	}
	// dev watches these files, and so notices when the user writes a devload.yaml.
	project.Files = append(project.Files, filepath.Join(folder, FileName))
	if folder != here {
		project.Notes = append(project.Notes, "Taking the project in "+folder)
	}
	return project, nil
}

// loadFolder reads the best of the folder's descriptions.
func loadFolder(ctx context.Context, folder string, options Options) (*Project, error) {
	found := descriptionsIn(folder)
	first, read, err := readBest(ctx, found, folder, options)
	// A devload.yaml with no images only adds its settings to the next description.
	if settings := read; err == nil && first.kind == ownKind && len(settings.Images) == 0 && len(found) > 1 {
		found = found[1:]
		first, read, err = readBest(ctx, found, folder, options)
		addSettings(&read, settings)
	}
	if err != nil {
		return nil, err
	}
	project := first.kind.finish(ctx, read, options)
	var others []string
	for _, later := range found {
		if later == first || !project.passesOver(later, first) {
			continue
		}
		others = append(others, later.String())
		if later.kind.isList() {
			project.otherFile = cmp.Or(project.otherFile, later.String())
		}
	}
	if len(others) > 0 {
		project.Notes = append(project.Notes,
			fmt.Sprintf("Building from %s, and passing over %s", first, strings.Join(others, " and ")))
	}
	return project, nil
}

func loadNamed(ctx context.Context, here string, options Options) (*Project, error) {
	named, read, err := readNamed(ctx, here, options)
	if err == nil && named != ownKind {
		err = addSettingsBeside(ctx, &read, named, options)
	}
	if err != nil {
		return nil, err
	}
	return named.finish(ctx, read, options), nil
}

func readNamed(ctx context.Context, here string, options Options) (named *kind, read spec.Project, err error) {
	if options.Context != "" || IsDockerfile(options.File) {
		read, err = readNamedSource(options.File, cmp.Or(options.Context, here), here)
		read.Warnings = settingsPassedOver(ctx, read.Images, findProjectFolder(here))
		return dockerfileKind, read, err
	}
	named, err = kindOf(options.File)
	switch {
	case err != nil:
	case named.readMerged != nil:
		files := append(slices.Clone(options.EarlierFiles), options.File)
		read, err = named.readMerged(ctx, files, options.forReader(here))
	default:
		read, err = named.readNamed(ctx, options.File, options.forReader(here))
	}
	return named, read, err
}

func nothingToBuild(folder string) error {
	advice := "change to the project's folder, or pass -f FILE"
	if len(imagesBelow(folder)) > 0 {
		advice = fmt.Sprintf("its subfolders hold images to build, which `devload init` lists in a %s", FileName)
	}
	return problem.Config.Errorf("there is nothing to build in %s: it has no %s, skaffold.yaml, Dockerfile, "+
		"Go main package, bake file or compose file with a build; %s", folder, FileName, advice)
}
