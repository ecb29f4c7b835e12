package project

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/yamlfile"
	"github.com/devload/devload/internal/project/bakefile"
	"github.com/devload/devload/internal/project/composefile"
	"github.com/devload/devload/internal/project/skaffoldfile"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build"
)

type reader func(ctx context.Context, path string, options spec.Options) (spec.Project, error)

// kind is one way to describe a project.
type kind struct {
	// find returns the path that describes a folder in this way, or nothing.
	find      func(folder string) string
	readFound reader
	// readNamed is for one file that the user has named.
	readNamed reader
	// readMerged replaces readNamed for a kind that merges the files that the user has named.
	readMerged  func(ctx context.Context, paths []string, options spec.Options) (spec.Project, error)
	hasProfiles bool
}

var (
	ownKind        = &kind{find: findOwnFile, readFound: readFoundOwnFile, readNamed: readOwnFile}
	dockerfileKind = &kind{find: spec.DockerfileIn, readFound: readFoundDockerfile}
	goKind         = &kind{find: findGoPrograms, readFound: readGoPrograms}
	bakeKind       = &kind{find: bakefile.Find, readFound: bakefile.ReadFound, readMerged: bakefile.Read}
	skaffoldKind   = &kind{
		find: skaffoldfile.Find, readFound: skaffoldfile.Read, readNamed: skaffoldfile.Read, hasProfiles: true,
	}
	composeKind = &kind{
		find: composefile.Find, readFound: composefile.ReadFound, readMerged: composefile.Read, hasProfiles: true,
	}

	// kinds are in the order in which they win. readBest makes the only exception.
	kinds = []*kind{ownKind, skaffoldKind, dockerfileKind, goKind, composeKind, bakeKind}
)

// isList reports whether the kind is a file that lists images.
func (k *kind) isList() bool { return k != dockerfileKind && k != goKind }

func (k *kind) finish(ctx context.Context, read spec.Project, options Options) *Project {
	for i := range read.Images {
		if options.Purpose != spec.ToLook {
			checkMappings(ctx, &read.Images[i], options)
		}
	}
	if len(options.Profiles) > 0 && !k.hasProfiles {
		read.Warnings = append(read.Warnings, fmt.Sprintf("the profile %s has no effect, "+
			"since only skaffold's and compose's files have profiles", options.Profiles[0]))
	}
	if len(options.EarlierFiles) > 0 && k.readMerged == nil {
		read.Warnings = append(read.Warnings, fmt.Sprintf(
			"only %s is read, and not %s, since only compose's and bake's files are merged",
			options.File, options.EarlierFiles[0]))
	}
	return &Project{Project: read}
}

// kindOf decides mostly by a file's content, since these tools accept any file name.
func kindOf(path string) (*kind, error) {
	if filepath.Ext(path) == ".hcl" || bakefile.HasUsualName(path) {
		return bakeKind, nil
	}
	documents, err := yamlfile.ReadProjectFile(path)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return ownKind, nil
	case skaffoldfile.Recognises(documents[0]):
		return skaffoldKind, nil
	case !documents[0].Child("images").IsEmpty():
		return ownKind, nil
	case composefile.Recognises(documents[0]):
		return composeKind, nil
	case bakefile.Recognises(documents[0]):
		return bakeKind, nil
	}
	return ownKind, nil
}

// description is a file, or a folder of Go programs, that says what to build.
type description struct {
	kind *kind
	path string
}

func (d description) String() string {
	if d.kind == goKind {
		return "the Go builder"
	}
	return filepath.Base(d.path)
}

func (d description) read(ctx context.Context, folder string, options Options) (spec.Project, error) {
	return d.kind.readFound(ctx, hostpath.Shorten(d.path), options.forReader(folder))
}

func descriptionsIn(folder string) []description {
	var found []description
	for _, each := range kinds {
		path := each.find(folder)
		if path != "" {
			found = append(found, description{each, path})
		}
	}
	return found
}

// passesOver reports whether the user should hear that a later description was not used.
// A Dockerfile or Go program that the chosen list of images accounts for needs no mention.
func (p *Project) passesOver(later, chosen description) bool {
	switch later.kind {
	case goKind:
		return chosen.kind == dockerfileKind
	case dockerfileKind:
		return !slices.ContainsFunc(p.Images, func(each spec.Image) bool {
			plain, _ := spec.Unwrap(each.Builder)
			return plain == nil || dockerfileOf(each) == later.path // A custom command may use it.
		})
	}
	return true
}

// dockerfileOf returns the path of an image's Dockerfile, or nothing if the image has another builder.
func dockerfileOf(image spec.Image) string {
	plain, _ := spec.Unwrap(image.Builder)
	builder, isDockerfile := plain.(*build.Dockerfile)
	if !isDockerfile {
		return ""
	}
	return hostpath.Resolve(builder.Context, cmp.Or(builder.File, spec.DockerfileIn(builder.Context)))
}

// findProjectFolder looks from a folder up to the root of its repository, and returns nothing if none has a project.
func findProjectFolder(folder string) string {
	for ; folder != ""; folder = folderAbove(folder) {
		if slices.ContainsFunc(kinds, func(each *kind) bool { return each.find(folder) != "" }) {
			return folder
		}
	}
	return ""
}

// folderAbove returns the next folder to search for a project, or nothing if the search ends here.
func folderAbove(folder string) string {
	home, _ := os.UserHomeDir()
	parent := filepath.Dir(folder)
	if spec.MayExist(filepath.Join(folder, ".git")) || folder == home || !mayHoldProject(parent, home) {
		return ""
	}
	return parent
}

// mayHoldProject keeps a search that finds no repository out of folders whose files may be anybody's.
func mayHoldProject(folder, home string) bool {
	info, err := os.Stat(folder)
	return err == nil && info.Mode()&os.ModeSticky == 0 && folder != home && folder != filepath.Dir(folder)
}
