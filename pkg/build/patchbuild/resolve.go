package patchbuild

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/devload/devload/internal/format/layertar"
	"github.com/devload/devload/pkg/build/dockerfile"
)

// resolver works out what BuildKit would now have at each path of the image that a change has touched.
type resolver struct {
	files  *buildContext
	base   *base
	levels []*level

	touched map[string]*touch // By the path in the image.
	entries map[string]Entry
	// copied has the paths in the layers of the last instructions, by their sums. It is read when needed.
	copied map[uint64][]string
	// size is that of the patch layer so far.
	size, limit int64
}

// touch is the changes that lead to one path of the image.
type touch struct {
	source string // The context's path of the first change.
	// levels are the levels whose COPY takes one of the changes to this path.
	levels []int
	// isEdit is true if every change is to a file that already existed. The lower layers then cannot matter.
	isEdit bool
	// hasDeletion is true if one of the changes deletes a file.
	hasDeletion bool
}

// newResolver pairs the image's last instructions with their layers.
func newResolver(b *base, steps []step) (*resolver, error) {
	levels, err := levelsOf(steps, b.config)
	return &resolver{
		files: b.files, base: b, levels: levels, touched: map[string]*touch{}, entries: map[string]Entry{},
		limit: min(max(b.last.Size/4, smallestLimit), largestLimit),
	}, err
}

func resolve(ctx context.Context, b *base, changes []change) (*Patch, error) {
	steps := b.plan.tail
	if len(changes) == 0 {
		steps = nil
	}
	r, err := newResolver(b, steps)
	if err != nil {
		return nil, err
	}
	var passing []change
	for _, each := range changes {
		if b.plan.readerOf(each.path, true) != nil {
			passing = append(passing, each)
		} else if err := r.follow(ctx, each); err != nil {
			return nil, err
		}
	}
	for _, each := range passing {
		if err := r.passThrough(ctx, each); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.touched)) {
		if r.isInRemovedFolder(name) {
			continue
		}
		if err := r.decide(ctx, name, r.touched[name]); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.entries)) {
		if err := r.keepFoldersAbove(ctx, name); err != nil {
			return nil, err
		}
	}
	return r.pack(ctx)
}

// pack adds the mappings, and packs the entries.
func (r *resolver) pack(ctx context.Context) (*Patch, error) {
	unmapped := r.addMappings(ctx)
	patch, err := r.base.patchWith(r.base.build.Name, r.sorted())
	if err == nil {
		patch.Unmapped = unmapped
	}
	return patch, err
}

// sorted puts each entry after the folders that hold it.
func (r *resolver) sorted() []Entry {
	return slices.SortedFunc(maps.Values(r.entries), func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
}

// follow notes each path of the image to which a COPY takes a change.
func (r *resolver) follow(ctx context.Context, c change) error {
	for index, each := range r.levels {
		if each.step == nil {
			continue
		}
		for _, from := range each.step.Sources {
			if !from.Covers(c.path) {
				continue
			}
			dest, err := r.destOf(ctx, index, from, c)
			if err != nil {
				return err
			}
			if r.touched[dest] == nil {
				r.touched[dest] = &touch{source: c.path, isEdit: true}
			}
			found := r.touched[dest]
			found.levels = append(found.levels, index)
			found.isEdit = found.isEdit && c.before.Kind != absentKind && c.now.Kind != absentKind && !c.now.isFolder()
			found.hasDeletion = found.hasDeletion || c.before.Kind == fileKind && c.now.Kind == absentKind
		}
	}
	return nil
}

func (r *resolver) destOf(ctx context.Context, index int, from dockerfile.Source, c change) (string, error) {
	if err := r.checkKind(c); err != nil {
		return "", err
	}
	current, parts := r.levels[index], dockerfile.Split(c.path)
	matches, err := r.matchesOf(current)
	if err != nil {
		return "", err
	}
	hasMatch := slices.ContainsFunc(matches, func(match node) bool { return from.Covers(match.path) })
	isMatch := len(parts) == len(from)
	if !hasMatch || isMatch && (c.before.isFolder() || c.now.isFolder()) {
		return "", fmt.Errorf("%s is itself a source of the COPY on line %d", c.path, current.step.Line)
	}
	if isMatch {
		return r.destOfMatch(ctx, index, c)
	}
	folder, err := r.seenAt(ctx, index, current.step.Dest)
	if err == nil && !folder.isFolder() {
		err = fmt.Errorf("%s is copied on line %d through a link", c.path, current.step.Line)
	}
	return path.Join(current.step.Dest, path.Join(parts[len(from):]...)), err
}

// destOfMatch is for a changed file that is itself a source.
func (r *resolver) destOfMatch(ctx context.Context, index int, c change) (string, error) {
	current := r.levels[index]
	dest, err := r.destOfFile(ctx, index, c.path)
	if err != nil || current.step.Kind != dockerfile.Add || c.before.Kind != fileKind {
		return dest, err
	}
	stored, err := r.base.lookUp(ctx, current.position, dest)
	if err == nil && !stored.isCarried(c.before) {
		err = fmt.Errorf("the ADD on line %d may have unpacked %s", current.step.Line, c.path)
	}
	return dest, err
}

// checkKind refuses the changes whose effect goes beyond their own path.
func (r *resolver) checkKind(c change) error {
	comesOrGoes := c.before.Kind == absentKind || c.now.Kind == absentKind
	switch {
	case c.before.Kind == otherKind || c.now.Kind == otherKind:
		return fmt.Errorf("%s is neither a file, a folder nor a link", c.path)
	case c.now.IsLinked || c.before.IsLinked && c.now.Kind != absentKind:
		return fmt.Errorf("%s has hard links", c.path)
	case !comesOrGoes && c.before.isFolder() != c.now.isFolder():
		return fmt.Errorf("%s has changed between a file and a folder", c.path)
	case strings.HasPrefix(path.Base(c.path), layertar.WhiteoutPrefix):
		return fmt.Errorf("%s has a name that layers reserve", c.path)
	case c.before.Kind == passageKind || c.now.Kind == passageKind:
		return fmt.Errorf("%s is ignored, but holds files that are not", c.path)
	case !comesOrGoes:
		return nil
	}
	parent, err := r.files.find(path.Dir(c.path))
	wasPassage := decodeStamp(r.base.last.get(path.Dir(c.path))).Kind == passageKind
	if err == nil && (parent.stamp.Kind == passageKind || wasPassage) {
		err = fmt.Errorf("%s has come or gone in a folder that is ignored but for some files", c.path)
	}
	return err
}

func (r *resolver) isInRemovedFolder(name string) bool {
	for folder := path.Dir(name); folder != "/"; folder = path.Dir(folder) {
		if r.entries[folder].Action == Remove {
			return true
		}
	}
	return false
}

// offer is what one level has for a path of the image.
type offer struct {
	level    int
	isFolder bool
	provider node // Its kind is absent where the level is a layer that the Dockerfile does not explain.
}

// offers lists what each level now has at a path, from the top. For an edit, the first is enough.
func (r *resolver) offers(ctx context.Context, name string, t *touch) (all []offer, _ error) {
	for index, each := range r.levels {
		var provider node
		var err error
		if each.step != nil {
			provider, err = r.providerIn(ctx, index, name)
		}
		stored, storedErr := r.base.lookUp(ctx, each.position, name)
		switch {
		case err != nil || storedErr != nil:
			return nil, cmp.Or(err, storedErr)
		case provider.stamp.Kind != absentKind:
			all = append(all, offer{level: index, isFolder: provider.stamp.isFolder(), provider: provider})
		case stored.What == aWhiteout:
			return all, nil
		case stored.What != nothing && !slices.Contains(t.levels, index):
			all = append(all, offer{level: index, isFolder: stored.isFolder()})
		}
		if t.isEdit && len(all) > 0 {
			break
		}
	}
	return all, nil
}

func (r *resolver) decide(ctx context.Context, name string, t *touch) error {
	offers, err := r.offers(ctx, name, t)
	if err != nil {
		return err
	}
	if err := r.checkOffers(name, t, offers); err != nil {
		return err
	}
	before, err := r.seenAt(ctx, 0, name)
	if err != nil {
		return err
	}
	if len(offers) == 0 {
		r.entries[name] = Entry{Path: name, Action: Remove, Source: t.source, IsFolder: before.isFolder()}
		return nil
	}
	top := offers[0]
	switch {
	case t.isEdit && !r.isInALayerOfCopy(ctx, name, slices.Min(t.levels)):
		return fmt.Errorf("%s is not at %s in the last whole build", t.source, name)
	case t.hasDeletion || top.level < slices.Min(t.levels) && !top.isFolder:
		// No entry would show that the whole build still holds the earlier content, which may be a secret.
		return fmt.Errorf("%s comes to %s, where another instruction puts a file too", t.source, name)
	case top.provider.stamp.Kind == absentKind:
		return fmt.Errorf("%s comes to %s, where the image has something of its own", t.source, name)
	}
	entry, err := r.read(ctx, r.levels[top.level], top.provider)
	entry.Path, entry.Source, entry.IsNew = name, t.source, before.What == nothing
	entry.IsFolder = top.isFolder
	r.entries[name] = entry
	return err
}

// isInALayerOfCopy checks the reading of the Dockerfile against the image. It looks from a level down,
// since a layer leaves out a file that an earlier COPY has brought already.
func (r *resolver) isInALayerOfCopy(ctx context.Context, name string, from int) bool {
	return slices.ContainsFunc(r.levels[from:], func(each *level) bool {
		if each.step == nil {
			return false
		}
		stored, _ := r.base.lookUp(ctx, each.position, name)
		return stored.What == aFile
	})
}

func (r *resolver) checkOffers(name string, t *touch, offers []offer) error {
	if slices.ContainsFunc(offers, func(each offer) bool { return each.isFolder != offers[0].isFolder }) {
		return fmt.Errorf("%s comes to %s, which is both a file and a folder in the image's layers", t.source, name)
	}
	for _, each := range r.levels {
		if each.step == nil {
			continue
		}
		// A COPY makes its destination if that is missing, with a mode and an owner of its own choice.
		if IsWithin(name, each.step.Dest) && (name != each.step.Dest || len(offers) == 0 || offers[0].isFolder) {
			return fmt.Errorf("%s comes to %s, which the COPY on line %d copies into", t.source, name, each.step.Line)
		}
	}
	workdirs := []string{path.Clean("/" + r.base.config.Config.WorkingDir)}
	for _, each := range r.base.plan.tail {
		workdirs = append(workdirs, each.workdirs...)
	}
	for _, folder := range workdirs {
		if IsWithin(name, folder) && len(offers) == 0 {
			return fmt.Errorf("%s has gone, and a WORKDIR needs it", t.source)
		}
	}
	if isUserList(name) && slices.ContainsFunc(r.base.plan.tail, step.hasOwner) {
		return fmt.Errorf("%s comes to %s, which --chown reads", t.source, name)
	}
	return nil
}

func isUserList(name string) bool { return name == "/etc/passwd" || name == "/etc/group" }

func (r *resolver) keepFoldersAbove(ctx context.Context, name string) error {
	for folder := path.Dir(name); folder != "/"; folder = path.Dir(folder) {
		if own, isListed := r.entries[folder]; isListed && own.Header.Typeflag == tar.TypeDir {
			return nil
		}
		stored, err := r.seenAt(ctx, 0, folder)
		if err != nil {
			return err
		}
		if _, isListed := r.entries[folder]; isListed || stored.What != aFolder {
			return fmt.Errorf("%s comes to %s, and %s is no plain folder in the image",
				r.entries[name].Source, name, folder)
		}
		r.entries[folder] = Entry{Path: folder, Action: Keep, IsFolder: true, Header: stored.header()}
	}
	return nil
}
