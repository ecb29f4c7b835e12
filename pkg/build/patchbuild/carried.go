package patchbuild

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"github.com/devload/devload/pkg/build/dockerfile"
)

// This file is about the files that the Dockerfile alone cannot account for, since they pass through another stage or
// a RUN. The image then shows which of them were carried into it unchanged, and with what owner and mode.

// routesOf returns the places that a path of the context may have in the image.
func (r *resolver) routesOf(name string) []dockerfile.Route {
	routes, _ := r.base.plan.reading.Routes(name)
	for i, each := range routes {
		if !path.IsAbs(each.Path) {
			routes[i].Path = path.Join("/", r.base.config.Config.WorkingDir, each.Path)
		}
	}
	return routes
}

// isCarried reports whether an entry of a layer is a file of the context, unchanged. A step that writes a file gives it
// a later time. A COPY from BuildKit's cache may have an earlier one, of the same content.
func (e layerEntry) isCarried(file stamp) bool {
	return e.Type == tar.TypeReg && file.Kind == fileKind && e.Size == file.Size && e.Modified <= file.seconds()+1
}

// rewrite returns the entry that gives a carried file its new content, with the owner and mode that it has.
func (r *resolver) rewrite(name string, stored layerEntry, c change) (entry Entry, err error) {
	if err := r.weigh(c.path, c.now); err != nil {
		return entry, err
	}
	entry = Entry{Path: name, Source: c.path, Header: stored.header()}
	entry.Header.ModTime = time.Unix(c.now.seconds(), 0)
	entry.Content, err = os.ReadFile(r.files.onDisk(c.path))
	return entry, err
}

// isPlainEdit reports whether only the content of a file has changed.
func (c change) isPlainEdit() bool {
	return c.before.Kind == fileKind && c.now.Kind == fileKind &&
		c.before.Mode == c.now.Mode && !c.before.IsLinked && !c.now.IsLinked
}

// passThrough adds the entries for an edit of a file that reaches the image through another stage, by COPY alone.
func (r *resolver) passThrough(ctx context.Context, c change) error {
	doubt := fmt.Errorf("%s goes through another stage, to a place that only a build can tell", c.path)
	routes, found := r.routesOf(c.path), map[string]layerEntry{}
	for _, route := range routes {
		at, stored, err := r.topAt(ctx, 0, route.Path)
		if err != nil {
			return err
		}
		if stored.What != aFile {
			continue
		}
		putsItThere := func(each dockerfile.Route) bool {
			return each.Path == route.Path && each.Line == r.levels[at].line
		}
		isSame := stored.isCarried(c.before) && stored.Modified >= c.before.seconds()
		isOwn := slices.ContainsFunc(routes, putsItThere) && r.touched[route.Path] == nil
		if !isSame || !isOwn || isUserList(route.Path) {
			return doubt
		}
		found[route.Path] = stored
	}
	for name, stored := range found {
		hasTwin, err := r.hasTwin(ctx, stored, found)
		if err != nil || hasTwin {
			return cmp.Or(err, doubt)
		}
		r.entries[name], err = r.rewrite(name, stored, c)
		if err != nil {
			return err
		}
	}
	if len(found) == 0 {
		return doubt
	}
	return nil
}

// hasTwin reports whether the last COPY instructions have put the same content at another path than the known ones.
// A link in a stage may have led the file there.
func (r *resolver) hasTwin(ctx context.Context, stored layerEntry, known map[string]layerEntry) (bool, error) {
	if r.copied == nil {
		r.copied = map[uint64][]string{}
		for _, each := range r.levels {
			if each.line == 0 {
				continue
			}
			err := r.base.eachIn(ctx, each.position, func(name string, entry layerEntry) {
				r.copied[entry.Sum] = append(r.copied[entry.Sum], name)
			})
			if err != nil {
				return false, err
			}
		}
	}
	return slices.ContainsFunc(r.copied[stored.Sum], func(name string) bool { return known[name].What == nothing }), nil
}
