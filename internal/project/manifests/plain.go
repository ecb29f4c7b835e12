package manifests

import (
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/devload/devload/internal/base/hostpath"
)

// usualFolders are where people keep manifests.
var usualFolders = []string{"k8s", "kubernetes", "manifests", "deploy", "deployment", "kustomize"}

// plainSets groups the files that hold objects, and that none of the other sets accounts for.
func plainSets(root string, files []string, others []Set) (sets []Set) {
	for _, file := range files {
		isTaken := slices.ContainsFunc(others, func(other Set) bool {
			// A kustomization in the project's root does not own the whole project.
			isInside := other.Folder != root && hostpath.IsWithin(other.Folder, file)
			return isInside || slices.Contains(other.Reads, file)
		})
		if isTaken || SoundsLikeProduction(filepath.Base(file)) || len(objectsIn(file)) == 0 {
			continue
		}
		folder := groupOf(root, filepath.Dir(file))
		at := slices.IndexFunc(sets, func(each Set) bool { return each.Folder == folder })
		if at < 0 {
			at, sets = len(sets), append(sets, Set{Kind: Plain, Folder: folder})
		}
		sets[at].Files = append(sets[at].Files, file)
	}
	for i, each := range sets {
		sets[i].Reads = each.Files
		if each.Folder != root && holdsOnly(each.Folder, each.Files) {
			sets[i].Reads = []string{each.Folder}
		}
	}
	return sets
}

// groupOf joins k8s/api and k8s/db in one set, but keeps k8s/dev and k8s/prod apart.
func groupOf(root, folder string) string {
	steps := stepsBelow(root, folder)
	top := slices.IndexFunc(steps, func(step string) bool { return slices.Contains(usualFolders, step) })
	if top < 0 {
		return folder
	}
	end := top + 1
	for depth := end + 1; depth <= len(steps); depth++ {
		if stageOf(steps[top:depth]) != stageOf(steps[top:depth-1]) {
			end = depth
		}
	}
	return filepath.Join(root, filepath.Join(steps[:end]...))
}

// holdsOnly reports whether a folder has nothing but these files, and notes on them.
func holdsOnly(folder string, files []string) bool {
	hasOthers := false
	err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		isHarmless := err == nil && (entry.IsDir() || filepath.Ext(path) == ".md" || hostpath.IsScratch(path))
		hasOthers = hasOthers || !isHarmless && !slices.Contains(files, path)
		return err
	})
	return err == nil && !hasOthers
}
