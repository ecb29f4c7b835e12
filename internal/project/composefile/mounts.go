package composefile

import (
	"path/filepath"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/internal/project/spec"
)

// mountsOf returns the bind mounts of the project's own files. Others, such as Docker's socket, are not source code.
func mountsOf(model *types.Project, service types.ServiceConfig, text *sources) (mounts []spec.Delivery) {
	for _, volume := range service.Volumes {
		isOwn := hostpath.IsWithin(repositoryOf(model.WorkingDir), volume.Source) ||
			hostpath.IsWithin(service.Build.Context, volume.Source)
		if volume.Type == types.VolumeTypeBind && isOwn {
			mounts = append(mounts, spec.Delivery{
				Path:  filepath.Clean(volume.Source),
				Place: text.locate("services", service.Name, "volumes"),
				How:   "bind mount in volumes",
				Takes: func(string, bool) bool { return true },
			})
		}
	}
	return mounts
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
