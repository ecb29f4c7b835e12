package project

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/project/spec"
)

// readBest reads the first of a folder's descriptions. If that is a bare Dockerfile, a compose or bake file which
// builds it wins, since it has the image's name, stage and arguments.
func readBest(
	ctx context.Context, found []description, folder string, options Options,
) (chosen description, read spec.Project, err error) {
	first := found[0]
	read, err = first.read(ctx, folder, options)
	if err != nil || first.kind != dockerfileKind || options.WantsDockerfile {
		return first, read, err
	}
	for _, later := range found[1:] {
		if !later.kind.isList() {
			continue
		}
		listed, err := later.read(ctx, folder, options)
		switch {
		case err == nil && fits(read, options) && !fits(listed, options):
			// The command can only mean the Dockerfile's image.
		case err == nil && buildsDockerfile(listed, first.path, options.Names):
			return later, listed, nil
		case errors.Is(err, spec.ErrNoTool):
			read.Warnings = append(read.Warnings, fmt.Sprintf("%s is built by itself, since %s", first, err))
		case err != nil && !errors.Is(err, spec.ErrNoImages):
			// To build the Dockerfile instead would give the image another name and stage.
			return later, listed, problem.Config.Errorf(
				"%w; mend that, or pass -f %s to build it by itself", err, first)
		}
		read.Files = append(read.Files, listed.Files...) // An edit may make the later file win.
	}
	return first, read, nil
}

// fits reports whether a project has the images that a command names, and no more than it can take.
func fits(read spec.Project, options Options) bool {
	selected, err := (&Project{Project: read}).Select(options.Names)
	return (err == nil || len(options.Names) == 0) && (len(selected) < 2 || !options.WantsOneImage)
}

// buildsDockerfile reports whether a project builds the Dockerfile, among its default images or the named ones.
func buildsDockerfile(listed spec.Project, dockerfile string, names []string) bool {
	project := &Project{Project: listed}
	candidates, _ := project.Select(nil) // With no default image, the Dockerfile wins.
	named, _ := project.Select(names)    // The command reports a name that the file lacks.
	return slices.ContainsFunc(append(candidates, named...), func(each spec.Image) bool {
		// A refused image may be meant to build the Dockerfile. Counting it keeps its fault from being hidden.
		_, isRefused := each.Builder.(spec.Refusal)
		return isRefused || dockerfileOf(each) == dockerfile
	})
}
