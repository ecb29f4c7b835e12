// Package record remembers what each project built last, for a load with no source.
//
// Each image has a file of its own in the user's cache folder, so builds that
// run at once need no lock, and nothing lands in a build's context.
package record

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/atomicfile"
	"github.com/devload/devload/internal/problem"
)

const (
	formatVersion = 1
	buildsFolder  = "builds"
)

// Build is the latest build of one of a project's images.
type Build struct {
	Version int    `json:"version"`
	Image   string `json:"image"`         // Its name in the project.
	Order   int    `json:"order"`         // Its place in the project.
	Name    string `json:"name"`          // The name that it was built under.
	Source  string `json:"source"`        // What opens exactly this build.
	Ref     string `json:"ref,omitempty"` // Its content reference.
}

// Record is the builds of one project.
type Record struct{ folder string }

// Of returns the record of the project with this absolute path.
func Of(project string) (Record, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return Record{}, fmt.Errorf("find a folder for the build record: %w", err)
	}
	return Record{filepath.Join(cache, "devload", buildsFolder, shortHash(project))}, nil
}

func shortHash(text string) string { return digest.FromString(text).Encoded()[:32] }

func (r Record) path(image string) string { return filepath.Join(r.folder, shortHash(image)+".json") }

// Save replaces the image's earlier build.
func (r Record) Save(build Build) error {
	build.Version = formatVersion
	data, err := json.Marshal(build)
	if err == nil {
		err = atomicfile.Write(r.path(build.Image), data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("record the build of %s: %w; make that folder writable, or point XDG_CACHE_HOME elsewhere", build.Name, err)
	}
	return nil
}

// KeepOnly forgets the images that the project has dropped.
func (r Record) KeepOnly(images []string) error {
	var failures error
	for _, path := range r.files() {
		if !slices.ContainsFunc(images, func(image string) bool { return r.path(image) == path }) {
			if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
				failures = errors.Join(failures, err)
			}
		}
	}
	return failures
}

func (r Record) files() (paths []string) {
	entries, _ := os.ReadDir(r.folder) // No folder means no builds.
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			paths = append(paths, filepath.Join(r.folder, entry.Name()))
		}
	}
	return paths
}

// Builds returns the builds in the project's order.
func (r Record) Builds() ([]Build, error) {
	var builds []Build
	for _, path := range r.files() {
		var build Build
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &build)
		}
		if err == nil && build.Version != formatVersion {
			err = fmt.Errorf("it has version %d, and this devload reads version %d", build.Version, formatVersion)
		}
		if err != nil {
			return nil, problem.NothingBuilt.Errorf("read the build record %s: %w; run `devload build` again", path, err)
		}
		builds = append(builds, build)
	}
	if len(builds) == 0 {
		return nil, problem.NothingBuilt.Errorf("nothing has been built in this project yet; run `devload build` first, or name an image, as in `devload load app:dev`")
	}
	slices.SortFunc(builds, func(a, b Build) int { return cmp.Compare(a.Order, b.Order) })
	return builds, nil
}
