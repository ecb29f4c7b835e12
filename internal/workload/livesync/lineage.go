package livesync

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// files describes one build by how it differs from the whole build below it.
type files struct {
	id, base digest.Digest
	// origin is the last whole build that was not made only to replace a patch build with the same files.
	origin digest.Digest
	paths  map[string]version
}

// on describes the same files by a new whole build, which has all of them but those of the mappings.
func (f *files) on(base digest.Digest) *files {
	mapped := maps.Clone(f.paths)
	maps.DeleteFunc(mapped, func(_ string, each version) bool { return !each.isMapped })
	return &files{id: f.id, base: base, paths: mapped}
}

// version is an entry of a patch layer, without its content.
type version struct {
	action   patchbuild.Action
	source   string
	isNew    bool
	isMapped bool
	isFolder bool
	sum      digest.Digest
}

func versionOf(entry patchbuild.Entry) version {
	header := entry.Header
	sum := fmt.Sprint(entry.Action, header.Typeflag, header.Mode, header.Uid, header.Gid, header.Linkname,
		digest.FromBytes(entry.Content))
	if !entry.IsFolder {
		sum += header.ModTime.String() // A folder's time only follows its entries.
	}
	return version{
		action: entry.Action, source: entry.Source, isNew: entry.IsNew, isFolder: entry.IsFolder,
		isMapped: entry.IsMapped, sum: digest.FromString(sum),
	}
}

// keptBuilds is how many builds are remembered though no pod is seen to run them. A pod may be starting from one.
const keptBuilds = 8

// lineage is the builds of one image, and the containers that have been synced to them.
type lineage struct {
	tag        image.Name // As pods name the image.
	builds     []*files   // The newest comes last.
	latest     *files     // Nil after a whole build.
	aliases    map[digest.Digest]digest.Digest
	containers map[string]*files   // By the container's ID.
	removed    map[string]removals // By the container's ID.
}

func newLineage(tag image.Name) *lineage {
	return &lineage{
		tag: tag, aliases: map[digest.Digest]digest.Digest{},
		containers: map[string]*files{}, removed: map[string]removals{},
	}
}

func (l *lineage) learn(loaded loaders.ImageReport) {
	l.tag, l.latest = loaded.Name, l.build(loaded.ID)
	for _, each := range loaded.Digests {
		l.aliases[each] = loaded.ID
	}
}

// build takes the ID that a pod's status shows. It returns nil for a build that is unknown.
func (l *lineage) build(id digest.Digest) *files {
	if own, isAlias := l.aliases[id]; isAlias {
		id = own
	}
	for _, each := range l.builds {
		switch id {
		case each.id:
			return each
		case each.base:
			return &files{id: id, base: id, origin: each.origin}
		}
	}
	return nil
}

// add records a patch build as the latest. It also forgets the builds and containers that are gone.
func (l *lineage) add(patch *patchbuild.Patch, pods []corev1.Pod) *files {
	origin := patch.BaseID
	if known := l.build(cmp.Or(patch.Replaces, patch.BaseID)); known != nil {
		origin = known.origin
		// An init container may have run from that base, and it must stay known after its patch builds are forgotten.
		if patch.Replaces != "" {
			l.builds = append(l.builds, &files{id: known.base, base: known.base, origin: origin})
		}
	}
	inUse, alive := map[digest.Digest]bool{}, map[string]bool{}
	for _, pod := range pods {
		for _, status := range kube.ContainerStatuses(pod) {
			inUse[l.aliases[kube.ImageDigest(status)]], alive[status.ContainerID] = true, true
		}
	}
	for _, each := range l.builds[max(0, len(l.builds)-keptBuilds):] {
		inUse[each.id] = true
	}
	inUse[patch.BaseID] = true
	l.builds = slices.DeleteFunc(l.builds, func(each *files) bool { return !inUse[each.id] })
	maps.DeleteFunc(l.aliases, func(_, id digest.Digest) bool { return !inUse[id] })
	maps.DeleteFunc(l.containers, func(id string, _ *files) bool { return !alive[id] })
	maps.DeleteFunc(l.removed, func(id string, _ removals) bool { return !alive[id] })

	l.latest = &files{id: patch.ID, base: patch.BaseID, origin: origin, paths: map[string]version{}}
	for _, entry := range patch.Entries {
		l.latest.paths[entry.Path] = versionOf(entry)
	}
	l.builds = append(l.builds, l.latest)
	return l.latest
}

// containersIn lists the running containers that name the image by its tag.
// The tag matters because a restart must get the newest build too.
func (l *lineage) containersIn(pods []corev1.Pod) (found []update) {
	for _, pod := range pods {
		for _, container := range kube.Containers(pod.Spec) {
			name, _ := image.ParseName(container.Image)
			isRunning := kube.StatusOf(pod, container.Name).State.Running != nil
			if name == l.tag && isRunning && pod.DeletionTimestamp == nil {
				found = append(found, update{pod: pod, container: container})
			}
		}
	}
	return found
}

// filesOf returns nil for a container that has an unknown build, or that another process has written into.
func (l *lineage) filesOf(pod corev1.Pod, container string) *files {
	status := kube.StatusOf(pod, container)
	if synced := l.containers[status.ContainerID]; synced != nil {
		return synced
	}
	if _, isSynced := workload.SyncedTo(pod, container); isSynced {
		return nil
	}
	return l.build(kube.ImageDigest(status))
}

// hasSynced is also true if a container has a newer build, since a save reaches the containers before the nodes.
// It stays true of a container that has exited, so that the exit counts against the files that it had.
func (l *lineage) hasSynced(pod corev1.Pod, field workload.ImageField, id digest.Digest) bool {
	status := kube.StatusOf(pod, field.Name)
	if field.Role == workload.RoleVolume {
		return false
	}
	if field.Role == workload.RoleInitContainer && status.State.Terminated != nil {
		// It has done its work. To run it again would make every save a rollout.
		has := l.build(kube.ImageDigest(status))
		return has != nil && l.latest != nil && has.origin == l.latest.origin &&
			len(l.containersIn([]corev1.Pod{pod})) > 0
	}
	has := l.containers[status.ContainerID]
	return has != nil && (has.id == id || l.latest != nil && has.id == l.latest.id)
}

// difference returns the entries that take a container from one build to another of the same whole build.
func difference(has, wanted *files, patch *patchbuild.Patch) (entries []patchbuild.Entry, _ error) {
	for _, entry := range patch.Entries {
		before, isListed := has.paths[entry.Path]
		isAsBuilt := entry.Action == patchbuild.Keep && (!isListed || before.action == patchbuild.Keep)
		if !isAsBuilt && before.sum != wanted.paths[entry.Path].sum {
			entries = append(entries, entry)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(has.paths)) {
		before := has.paths[name]
		now, isListed := wanted.paths[name]
		switch {
		case isListed && before.action == patchbuild.Remove && before.isFolder && now.action != patchbuild.Remove:
			return nil, fmt.Errorf("%s has come back, and a patch layer holds only the files in it that differ",
				before.source)
		case isListed || before.action == patchbuild.Keep || isRemovedWith(name, entries):
		case before.isNew:
			entries = append(entries, patchbuild.Entry{
				Path: name, Action: patchbuild.Remove, Source: before.source, IsFolder: before.isFolder,
			})
		case !isRemovedWith(name, patch.Entries):
			return nil, fmt.Errorf("%s is as in the last whole build again, which a patch layer does not hold",
				before.source)
		}
	}
	slices.SortFunc(entries, func(a, b patchbuild.Entry) int { return strings.Compare(a.Path, b.Path) })
	return entries, nil
}

// isRemovedWith reports whether the entries remove a path, alone or with a folder above it.
// A file or link that takes a folder's place counts too, since a removal must not follow such a link.
func isRemovedWith(name string, entries []patchbuild.Entry) bool {
	return slices.ContainsFunc(entries, func(entry patchbuild.Entry) bool {
		return (entry.Action == patchbuild.Remove || !entry.IsFolder) && patchbuild.IsWithin(entry.Path, name)
	})
}
