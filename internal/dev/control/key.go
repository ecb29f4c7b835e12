package control

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/devload/devload/internal/project"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/internal/session"
)

// Key identifies the project that the options mean, for Serve. It is a path without links.
func Key(options session.Options) (string, error) {
	if isOfCurrentProject(options.File) {
		return project.Home("")
	}
	home, err := project.Home(options.File)
	if name := filepath.Base(home); name == "skaffold.yaml" || name == "skaffold.yml" {
		home = filepath.Join(filepath.Dir(home), project.FileName) // It is found with or without -f.
	}
	return home, err
}

var dockerToolsName = regexp.MustCompile(`(^|[._-])(compose|bake)[._-]`)

// isOfCurrentProject goes by a file's name, since its content may be broken just now.
func isOfCurrentProject(file string) bool {
	return file == "" || dockerToolsName.MatchString(filepath.Base(file)) || project.IsDockerfile(file)
}

// keysFor lists the projects that a wait may mean, the nearest first. A subfolder may look like a project by itself,
// as one with a Dockerfile does, though dev runs above it.
func keysFor(options session.Options) ([]string, error) {
	if !isOfCurrentProject(options.File) {
		key, err := Key(options)
		return []string{key}, err
	}
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	// Above a link, the shell's way up and the disk's way up part.
	return slices.Concat(keysFrom(withoutLinks(here)), keysFrom(here)), nil
}

// keysFrom goes up from a folder, as far as one that is clearly a project of its own.
func keysFrom(folder string) (keys []string) {
	for {
		key := filepath.Join(withoutLinks(folder), project.FileName)
		keys = append(keys, key)
		if spec.MayExist(key) || spec.MayExist(filepath.Join(folder, ".git")) || folder == filepath.Dir(folder) {
			return keys
		}
		folder = filepath.Dir(folder)
	}
}

func withoutLinks(folder string) string {
	resolved, err := filepath.EvalSymlinks(folder)
	if err != nil {
		return folder
	}
	return resolved
}
