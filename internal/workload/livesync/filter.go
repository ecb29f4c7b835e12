package livesync

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/hostpath"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// checkRules refuses a save that has a file which the project does not want synced.
func checkRules(ctx context.Context, rules *Rules, entries []patchbuild.Entry) error {
	if rules.Patterns == nil {
		return nil
	}
	wanted, err := patternmatcher.New(rules.Patterns)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		// A pattern such as src/**/*.js is not meant to keep out a new folder, or the removal of one with its files.
		// Nor is an editor's or git's own file a reason to roll out, or a by-product of the build, which has no source.
		isScratch := slices.ContainsFunc(strings.Split(entry.Source, "/"), hostpath.IsScratch)
		if entry.IsFolder || isScratch || entry.Source == "" {
			continue
		}
		if matches, _ := wanted.MatchesOrParentMatches(entry.Source); !matches { // The project's reader has tried them.
			return fmt.Errorf("%s is not among the files to sync", entry.Source)
		}
		warnOfOtherPlace(ctx, rules.Places, entry)
	}
	return nil
}

// warnOfOtherPlace warns if another tool's rule and the Dockerfile disagree on where a file goes.
func warnOfOtherPlace(ctx context.Context, places []Place, entry patchbuild.Entry) {
	var written []string
	for _, place := range places {
		if matches, _ := patternmatcher.MatchesOrParentMatches(entry.Source, []string{place.Pattern}); !matches {
			continue
		}
		dest := place.Of(entry.Source)
		// A relative destination starts at the container's working folder.
		if dest == entry.Path || !path.IsAbs(dest) && strings.HasSuffix(entry.Path, "/"+dest) {
			return
		}
		written = append(written, dest)
	}
	if len(written) > 0 {
		event.WarnOncef(ctx, "%s is synced to %s, where the Dockerfile puts it, and not to %s",
			entry.Source, entry.Path, written[0])
	}
}

// checkInitContainers refuses a pod that may serve a copy of the image's files, since only a new pod copies again.
func checkInitContainers(synced update) error {
	name, _ := image.ParseName(synced.container.Image) // The container was chosen by this name.
	for _, each := range synced.pod.Spec.InitContainers {
		itsName, _ := image.ParseName(each.Image)
		at := slices.IndexFunc(each.VolumeMounts, func(mount corev1.VolumeMount) bool { return !mount.ReadOnly })
		if itsName == name && each.RestartPolicy == nil && at >= 0 {
			return fmt.Errorf("init container %s may have copied its files to the volume %s",
				each.Name, each.VolumeMounts[at].Name)
		}
	}
	return nil
}

// runtimeMounts are what a runtime puts over every container's files.
var runtimeMounts = []string{"/dev", "/proc", "/sys", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}

// withoutHidden leaves out the paths that the container does not see. To replace a mount's place would detach it.
func withoutHidden(
	ctx context.Context, entries []patchbuild.Entry, to update, imageVolumes []string,
) (visible []patchbuild.Entry, _ error) {
	mounts := map[string]string{}
	for _, each := range runtimeMounts {
		mounts[each] = "the runtime's own " + each
	}
	for _, each := range to.container.VolumeMounts {
		mounts[path.Clean("/"+each.MountPath)] = "the volume " + each.Name
	}
	for _, entry := range entries {
		hiding, holdsMount := "", false
		for place, what := range mounts {
			if patchbuild.IsWithin(place, entry.Path) {
				hiding = what
			}
			holdsMount = holdsMount || patchbuild.IsWithin(entry.Path, place)
		}
		holdsEntry := func(volume string) bool { return patchbuild.IsWithin(path.Clean("/"+volume), entry.Path) }
		switch {
		case hiding != "":
			event.WarnOncef(ctx, "container %s does not see %s, since %s hides it",
				to.container.Name, entry.Path, hiding)
		case holdsMount && (entry.Action == patchbuild.Remove || !entry.IsFolder):
			return nil, fmt.Errorf("the folder %s has gone, and a volume is mounted in it", entry.Path)
		case slices.ContainsFunc(imageVolumes, holdsEntry):
			return nil, fmt.Errorf("%s is in a VOLUME, which a container fills only when it starts", entry.Path)
		default:
			visible = append(visible, entry)
		}
	}
	return visible, nil
}
