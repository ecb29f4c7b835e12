package composefile

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/build/patchbuild"
)

// mountsOf returns the bind mounts of the project's own files. Others, such as Docker's socket, are not source code.
func mountsOf(model *types.Project, service types.ServiceConfig, text *sources) (mounts []patchbuild.Mapping) {
	for _, volume := range service.Volumes {
		isOwn := hostpath.IsWithin(repositoryOf(model.WorkingDir), volume.Source) ||
			hostpath.IsWithin(service.Build.Context, volume.Source)
		if volume.Type != types.VolumeTypeBind || !isOwn {
			continue
		}
		// Another volume may cover a part of it, as one for /app/node_modules does.
		var covered []string
		for _, other := range service.Volumes {
			if !patchbuild.IsWithin(path.Clean(other.Target), path.Clean(volume.Target)) {
				covered = append(covered, path.Clean(other.Target))
			}
		}
		to := into(filepath.Clean(volume.Source), volume.Target)
		mounts = append(mounts, patchbuild.Mapping{
			Path:  filepath.Clean(volume.Source),
			Place: text.locate("services", service.Name, "volumes"),
			How:   "bind mount in volumes",
			To:    to,
			Rules: fmt.Sprintf("%q %q %q\n", volume.Source, volume.Target, covered),
			Takes: func(file string, _ bool) bool {
				hides := func(place string) bool { return patchbuild.IsWithin(place, to(file)) }
				return !slices.ContainsFunc(covered, hides)
			},
		})
	}
	return mounts
}

// into returns where each file at or below a path goes, if the path itself goes to target.
func into(source, target string) func(file string) string {
	return func(file string) string {
		below, _ := filepath.Rel(source, file) // The file lies in the source.
		return path.Join(target, filepath.ToSlash(below))
	}
}

// repositoryOf returns the root of a folder's repository, or the folder itself if it is in none.
func repositoryOf(folder string) string {
	for above := folder; above != filepath.Dir(above); above = filepath.Dir(above) {
		if spec.MayExist(filepath.Join(above, ".git")) {
			return above
		}
	}
	return folder
}
