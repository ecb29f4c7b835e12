// Package record remembers what each project built last, for a load with no source.
//
// Each image has a file of its own in the user's cache folder, so builds that
// run at once need no lock, and nothing lands in a build's context.
package record

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/atomicfile"
	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/image"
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
	// Profiles lists the profiles that were asked for, with commas between them.
	Profiles string `json:"profiles,omitempty"`
	// Base is set for a patch build in the cache. The engine has that image under the build's name.
	Base patchbuild.Below `json:"base,omitzero"`
	// Notes is the key under which the cache describes the files of a Dockerfile's build.
	Notes digest.Digest `json:"notes,omitempty"`
	// Caches starts the ID of each cache mount that the Dockerfile's warm builds have made.
	Caches string `json:"caches,omitempty"`
}

// EngineID is the engine's image that holds the build, or its lower layers. It is empty if the build needs none.
func (b Build) EngineID() digest.Digest {
	if digest.Digest(b.Source).Validate() == nil {
		return digest.Digest(b.Source)
	}
	return b.Base.ID
}

// ImageSource opens exactly this build, under the name that it was built with.
func (b Build) ImageSource() image.Source { return image.Source{From: b.Source, As: b.Name} }

// Record is the builds of one project. The zero value has none.
type Record struct{ project string }

// Of returns the record of the project with this absolute path.
func Of(project string) Record { return Record{shortHash(project)} }

// Intermediates is the record of the project's images that only serve other builds. No load takes them.
func (r Record) Intermediates() Record { return Of(r.project + " intermediates") }

func shortHash(text string) string { return digest.FromString(text).Encoded()[:32] }

func fileName(image string) string { return shortHash(image) + ".json" }

func (r Record) path(place cache.Place, image string) string {
	return place.Join(buildsFolder, r.project, fileName(image))
}

// Save replaces the image's earlier build. If it has to use the spare place, it warns of that.
func (r Record) Save(ctx context.Context, build Build) error {
	build.Version = formatVersion
	data, err := json.Marshal(build)
	if err != nil {
		return err
	}
	writeIn := func(find func() (cache.Place, error)) (cache.Place, error) {
		place, err := find()
		if err != nil {
			return place, err
		}
		return place, cache.WithoutDraft(atomicfile.Write(r.path(place, build.Image), data, 0o600))
	}
	_, usualErr := writeIn(cache.Usual)
	if usualErr == nil {
		return nil
	}
	// A load with another temporary folder would not see the spare place, and would take the earlier build.
	if r.isInUsualPlace(build.Image) {
		return fmt.Errorf("record the build of %s in place of the earlier one: %w; "+
			"make that folder writable, or point %s elsewhere", build.Name, usualErr, hostpath.CacheVariable())
	}
	spare, err := writeIn(cache.Spare)
	if err != nil {
		return fmt.Errorf("record the build of %s: %w, and %w; point %s at a writable folder",
			build.Name, usualErr, err, hostpath.CacheVariable())
	}
	spare.Warn(ctx, "the build record", usualErr)
	return nil
}

func (r Record) isInUsualPlace(image string) bool {
	usual, err := cache.Usual()
	if err != nil {
		return false
	}
	_, err = os.Stat(r.path(usual, image))
	return err == nil
}

// KeepOnly forgets the images that the project has dropped.
func (r Record) KeepOnly(images []string) error {
	var failures error
	for _, path := range r.files() {
		if !slices.ContainsFunc(images, func(name string) bool { return fileName(name) == filepath.Base(path) }) {
			if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
				failures = errors.Join(failures, err)
			}
		}
	}
	return failures
}

// files returns the paths of the project's records, in all places.
func (r Record) files() []string {
	var paths []string
	for _, place := range cache.Places() {
		paths = append(paths, filesIn(place.Join(buildsFolder, r.project))...)
	}
	return paths
}

func filesIn(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder) // No folder means no builds.
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

// SavedAt is when a build was recorded, which is the time of its file. It is zero if there is no such file.
func (r Record) SavedAt(build Build) time.Time {
	_, saved := cache.Newest(func(place cache.Place) string { return r.path(place, build.Image) })
	return saved
}

// newestFiles keeps one file for each image, if both places have one.
func (r Record) newestFiles() []string {
	return slices.DeleteFunc(r.files(), func(path string) bool {
		pathIn := func(place cache.Place) string { return place.Join(buildsFolder, r.project, filepath.Base(path)) }
		newest, _ := cache.Newest(pathIn)
		return path != pathIn(newest)
	})
}

// ErrNoBuilds is the failure of Builds for a project that was never built.
var ErrNoBuilds = problem.NothingBuilt.Errorf("nothing has been built in this project yet; " +
	"run `devload build` first, or name an image, as in `devload load app:dev`")

// Builds returns the builds in the project's order.
func (r Record) Builds() ([]Build, error) { return readBuilds(r.newestFiles()) }

func readBuilds(paths []string) ([]Build, error) {
	var builds []Build
	for _, path := range paths {
		var build Build
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &build)
		}
		if err == nil && build.Version != formatVersion {
			err = fmt.Errorf("it has version %d, and this devload reads version %d", build.Version, formatVersion)
		}
		if err != nil {
			return nil, problem.NothingBuilt.Errorf(
				"read the build record %s: %w; run `devload build` again", path, err)
		}
		builds = append(builds, build)
	}
	if len(builds) == 0 {
		return nil, ErrNoBuilds
	}
	slices.SortFunc(builds, func(a, b Build) int { return cmp.Compare(a.Order, b.Order) })
	return builds, nil
}
