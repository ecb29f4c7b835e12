package patchbuild

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"strings"

	"github.com/devload/devload/internal/base/hostpath"
)

// Mapping is a file or a folder that a project's rule puts into containers, whatever the Dockerfile says.
// Those of its files that no COPY takes into the image go into the patch layer, so that they are never pushed.
type Mapping struct {
	Path string
	// Place is where the rule is written, and How its kind, for messages.
	Place, How string
	// Takes chooses among the files in Path. For a folder, it reports whether that may hold one.
	Takes func(path string, isFolder bool) bool
	// To returns a file's place in the container. A relative one starts at the working folder.
	To func(path string) string
	// Rules is the same in two mappings only if their functions are.
	Rules string
}

// PlanMappings is Plan for the whole build that has just been made. The patch layer has only the mappings' files.
func (j *Job) PlanMappings(ctx context.Context) (*Patch, error) {
	if j.unpatchable != nil {
		return nil, j.unpatchable
	}
	if err := j.openLast(ctx); err != nil {
		return nil, err
	}
	var err error
	j.patch, err = resolve(ctx, j.base, nil)
	return j.patch, err
}

// addMappings adds the files of the mappings, where the patch layer has nothing else.
// Its error names each mapping that it has left out, and speaks of the image.
func (r *resolver) addMappings(ctx context.Context) error {
	r.size, r.limit = 0, largestLimit // No whole build would take these files off the patch layer.
	var failures []error
	for _, each := range r.base.Mappings {
		entries, size := maps.Clone(r.entries), r.size
		if err := r.addMapping(ctx, each); err != nil {
			r.entries, r.size = entries, size
			failures = append(failures, fmt.Errorf("%s: %s has only what its Dockerfile copies of %s, since %w",
				each.Place, r.base.build.Name, hostpath.Shorten(each.Path), err))
		}
	}
	return errors.Join(failures...)
}

// addMapping follows a link only if the mapping itself names that, as a bind mount does.
func (r *resolver) addMapping(ctx context.Context, each Mapping) error {
	top, err := filepath.EvalSymlinks(each.Path)
	if err == nil {
		err = filepath.WalkDir(top, func(onDisk string, found fs.DirEntry, err error) error {
			file := each.Path + strings.TrimPrefix(onDisk, top)
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return nil // It has just been deleted.
			case err != nil:
				return err
			case r.isLeftOut(each, file, found.IsDir()) && found.IsDir():
				return fs.SkipDir
			case found.IsDir() || r.isLeftOut(each, file, false):
				return nil
			case r.base.MappingRefusal != nil:
				return r.base.MappingRefusal
			}
			source, _ := r.sourceOf(file)
			return r.mapFile(ctx, onDisk, source, each.To(file))
		})
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil // It may be made later.
	}
	return err
}

// sourceOf spells a path of the disk as the context would, also if it lies outside.
func (r *resolver) sourceOf(file string) (name string, isInContext bool) {
	relative, err := filepath.Rel(r.files.folder, file)
	if err != nil {
		return file, false
	}
	return filepath.ToSlash(relative), filepath.IsLocal(relative)
}

func (r *resolver) isLeftOut(by Mapping, file string, isFolder bool) bool {
	if hostpath.IsScratch(file) || !by.Takes(file, isFolder) {
		return true
	}
	name, isInContext := r.sourceOf(file)
	return isInContext && (r.files.ignore.Skips(name, isFolder) || len(r.routesOf(name)) > 0)
}

// mapFile gives the file the owner of the folder that it comes into, which is what the program can expect there.
func (r *resolver) mapFile(ctx context.Context, file, source, name string) error {
	if !path.IsAbs(name) {
		name = path.Join(r.base.config.Config.WorkingDir, name)
	}
	name = path.Join("/", name)
	found, err := stampOf(file)
	if _, isTaken := r.entries[name]; isTaken || errors.Is(err, fs.ErrNotExist) || found.Kind == otherKind {
		return nil
	} else if err != nil {
		return err
	}
	folder, err := r.makeFolder(ctx, path.Dir(name), source)
	if err != nil {
		return err
	}
	before, err := r.seenAt(ctx, 0, name)
	if err == nil && before.isFolder() {
		err = fmt.Errorf("%s comes to %s, which is a folder in the image", source, name)
	}
	if err != nil {
		return err
	}
	entry := Entry{Path: name, Source: source, IsNew: before.What == nothing, IsMapped: true}
	entry.Header = tar.Header{Uid: folder.Uid, Gid: folder.Gid}
	entry.Header.Mode, _ = step{}.modeOf(found) // Only a --chmod can be wrong.
	err = r.fill(&entry, file, source, found)
	r.entries[name] = entry
	return err
}

// makeFolder lists a folder and those above it, and makes each that the image lacks.
func (r *resolver) makeFolder(ctx context.Context, name, source string) (tar.Header, error) {
	if own, isListed := r.entries[name]; name == "/" || isListed && own.Header.Typeflag == tar.TypeDir {
		return own.Header, nil
	}
	above, err := r.makeFolder(ctx, path.Dir(name), source)
	if err != nil {
		return above, err
	}
	stored, err := r.seenAt(ctx, 0, name)
	_, isListed := r.entries[name]
	entry := Entry{Path: name, Action: Keep, IsFolder: true, Header: stored.header()}
	switch {
	case err != nil:
		return above, err
	case isListed || stored.What != aFolder && stored.What != nothing:
		return above, fmt.Errorf("%s comes into %s, which is no plain folder in the image", source, name)
	case stored.What == nothing:
		entry.Action, entry.IsNew, entry.IsMapped, entry.Source = Write, true, true, source
		entry.Header = tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, Uid: above.Uid, Gid: above.Gid}
	}
	r.entries[name] = entry
	return entry.Header, nil
}
