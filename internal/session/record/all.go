package record

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/devload/devload/internal/cache"
)

// stored is a build and its file.
type stored struct {
	Build
	path string
}

// storedIn reads the records of all projects in a folder, and passes over any that is damaged.
func storedIn(folder string) (all []stored) {
	projects, _ := os.ReadDir(folder) // No folder means no builds.
	for _, project := range projects {
		for _, path := range filesIn(filepath.Join(folder, project.Name())) {
			if builds, err := readBuilds([]string{path}); err == nil {
				all = append(all, stored{builds[0], path})
			}
		}
	}
	return all
}

func allStored() (all []stored) {
	for _, place := range cache.Places() {
		all = append(all, storedIn(place.Join(buildsFolder))...)
	}
	return all
}

// All returns the last builds of every project.
func All() (builds []Build) {
	for _, each := range allStored() {
		builds = append(builds, each.Build)
	}
	return builds
}

// Forget removes the records of these builds, in whichever project.
func Forget(builds []Build) error {
	var failures error
	for _, each := range allStored() {
		if slices.Contains(builds, each.Build) {
			failures = errors.Join(failures, os.Remove(each.path))
		}
	}
	return failures
}
