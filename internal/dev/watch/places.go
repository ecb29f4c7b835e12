package watch

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/devload/devload/internal/base/sleep"
	"github.com/devload/devload/pkg/build"
)

// places say where the paths of some inputs lead.
type places struct {
	// roots are the trees and the folders of the files, as the inputs spell them.
	roots map[string]root
	// targets are where the trees and the files lead, with all links followed.
	targets map[string]string
}

// root is a folder in which watching starts.
type root struct {
	target string
	info   fs.FileInfo // Nil if the folder is missing.
}

func locate(inputs []build.Inputs) places {
	p := places{roots: map[string]root{}, targets: map[string]string{}}
	for _, each := range inputs {
		for _, tree := range each.Trees {
			p.targets[tree] = p.addRoot(tree)
		}
		for _, file := range each.Files {
			target := filepath.Join(p.addRoot(filepath.Dir(file)), filepath.Base(file))
			if info, err := os.Lstat(target); err == nil && info.Mode().Type() == fs.ModeSymlink {
				target = withoutLinks(target)
				p.addRoot(filepath.Dir(target))
			}
			p.targets[file] = target
		}
	}
	return p
}

func (p places) addRoot(path string) (target string) {
	if _, isKnown := p.roots[path]; !isKnown {
		info := statRoot(path) // It comes first, so that a link which moves meanwhile shows as a difference later.
		p.roots[path] = root{target: withoutLinks(path), info: info}
	}
	return p.roots[path].target
}

// leadLike reports whether the same views serve both.
func (p places) leadLike(other places) bool {
	hasSameTarget := func(a, b root) bool { return a.target == b.target }
	return maps.Equal(p.targets, other.targets) && maps.EqualFunc(p.roots, other.roots, hasSameTarget)
}

// hasReplacedRoot reports whether a root that was there is another folder in later.
func (p places) hasReplacedRoot(later places) bool {
	for path, before := range p.roots {
		if now, exists := later.roots[path]; exists && before.info != nil && !os.SameFile(before.info, now.info) {
			return true
		}
	}
	return false
}

// movedIn returns the paths that lead elsewhere in later.
func (p places) movedIn(later places) (moved []string) {
	for path, before := range p.targets {
		if now, exists := later.targets[path]; exists && now != before {
			moved = append(moved, path)
		}
	}
	return moved
}

// withoutLinks follows the links in the part of a path that exists.
func withoutLinks(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		return target
	}
	if filepath.Dir(path) == path {
		return path
	}
	return filepath.Join(withoutLinks(filepath.Dir(path)), filepath.Base(path))
}

func statRoot(path string) fs.FileInfo {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return nil
	}
	os.SameFile(info, info) // Windows reads a file's identity only when it is first compared.
	return info
}

// pollRoots finds the roots that have been made, removed or replaced. Nothing watches the folders above them,
// since those are often large and busy.
func (w *Watcher) pollRoots() {
	for pause := rootPace.shortest; sleep.For(w.ctx, pause) == nil; {
		began, found := time.Now(), map[string]fs.FileInfo{}
		for _, f := range w.allFiles() {
			if w.hasNewRoot(f, found) {
				f.Look(w.ctx)
				began = time.Now()
			}
		}
		pause = rootPace.after(time.Since(began))
	}
}

// hasNewRoot keeps what it finds on the disk, since images often share their roots.
func (w *Watcher) hasNewRoot(f *Files, found map[string]fs.FileInfo) bool {
	w.mu.Lock()
	roots := f.places.roots
	w.mu.Unlock()
	for path, before := range roots {
		now, isKnown := found[path]
		if !isKnown {
			now = statRoot(path)
			found[path] = now
		}
		if now == nil && before.info == nil {
			continue
		}
		// A new folder may get the inode of the one that was removed.
		if !os.SameFile(before.info, now) || w.wasMissing(before.target) {
			return true
		}
	}
	return false
}

func (w *Watcher) wasMissing(path string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	in := w.folders[path]
	return in != nil && in.isMissing
}
