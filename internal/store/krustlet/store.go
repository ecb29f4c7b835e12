// Package krustlet is the store of a krustlet node, which is a tree of folders with one wasm module in each.
// An image's ID there is its module's digest.
package krustlet

import (
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
)

// moduleFiles is krustlet's files, on this machine or behind a shell. Its paths are folders within the store.
type moduleFiles interface {
	// List gives the folders that have a module, the latest written first.
	List(ctx context.Context) ([]string, error)
	// Digests hashes the module in each of the folders that has one.
	Digests(ctx context.Context, folders []string) (map[string]digest.Digest, error)
	// Put and Copy replace a module in one step, after removing the digest.txt that described the old module.
	Put(ctx context.Context, folder string, module ociarchive.Layer) error
	Copy(ctx context.Context, from, to string) error
	Remove(ctx context.Context, folder string) error
	Close()
}

// Store is the modules of one krustlet.
type Store struct{ files moduleFiles }

// Capabilities implements store.Store.
func (*Store) Capabilities() store.Capabilities { return store.Capabilities{} }

// Close implements store.Store.
func (s *Store) Close() { s.files.Close() }

// Probe implements store.Store.
func (s *Store) Probe(ctx context.Context, wanted []store.Wanted) (store.State, error) {
	foldersByName := map[string][]string{}
	var all []string
	for _, image := range wanted {
		for _, name := range []string{image.Name, image.Ref} {
			folders, err := foldersOf(name, image.Spellings)
			if err != nil {
				return store.State{}, err
			}
			foldersByName[name] = append(foldersByName[name], folders...)
			all = append(all, folders...)
		}
	}
	held, err := s.files.Digests(ctx, all)
	state := store.NewState()
	state.WholeImages = true
	for name, folders := range foldersByName {
		first := held[folders[0]]
		if !slices.ContainsFunc(folders, func(folder string) bool { return held[folder] != first }) {
			state.Names[name] = first
		}
	}
	// Each content reference gets a copy of its own, so a module counts only if all that want it have it.
	for _, image := range wanted {
		lacksIt := func(other store.Wanted) bool { return other.ID == image.ID && state.Names[other.Ref] != image.ID }
		state.Chains[image.ID] = !slices.ContainsFunc(wanted, lacksIt)
	}
	return state, store.Failed("read krustlet's store", err)
}

// Begin implements store.Store.
func (s *Store) Begin(store.State) store.Transaction { return transaction{s} }

// transaction needs no rollback, since a module is never there in part.
type transaction struct{ store *Store }

func (t transaction) Commit(ctx context.Context, batch store.Batch) error {
	for _, module := range batch.Layers {
		var folders []string
		for _, image := range batch.Images {
			own, err := foldersOf(image.Ref, image.Spellings)
			if err != nil {
				return err
			}
			if image.ID == module.Digest {
				folders = append(folders, own...)
			}
		}
		if err := t.store.files.Put(ctx, folders[0], module); err != nil {
			return store.Failed("write to krustlet's store", err)
		}
		if err := t.store.copyModule(ctx, folders[0], folders[1:]); err != nil {
			return err
		}
	}
	return nil
}

func (t transaction) Tag(ctx context.Context, images []store.Image) error {
	for _, image := range images {
		if err := t.store.copyRefTo(ctx, image.Wanted, image.Name); err != nil {
			return err
		}
	}
	return nil
}

func (transaction) End(context.Context) {}

// copyRefTo writes the module of an image's content reference to the folders of a name.
func (s *Store) copyRefTo(ctx context.Context, image store.Wanted, name string) error {
	from, err := foldersOf(image.Ref, image.Spellings)
	if err != nil {
		return err
	}
	to, err := foldersOf(name, image.Spellings)
	if err != nil {
		return err
	}
	return s.copyModule(ctx, from[0], to)
}

func (s *Store) copyModule(ctx context.Context, from string, folders []string) error {
	for _, folder := range folders {
		if err := s.files.Copy(ctx, from, folder); err != nil {
			return store.Failed("write "+path.Join(folder, moduleFile), err)
		}
	}
	return nil
}

// Renew implements store.Renewer. A module's load time is its file's time, so the file is written again.
func (s *Store) Renew(ctx context.Context, images []store.Wanted) error {
	for _, image := range images {
		if err := s.copyRefTo(ctx, image, image.Ref); err != nil {
			return err
		}
	}
	return nil
}

// Pin implements store.Store. Krustlet has no garbage collector, so every name is as good as pinned.
func (*Store) Pin(context.Context, []string) error { return nil }

// Names implements store.Store.
func (s *Store) Names(ctx context.Context) ([]string, error) {
	records, err := s.List(ctx)
	return store.NamesOf(records), err
}

// List implements store.Store. It lists every name once, in its full form, the latest written first.
func (s *Store) List(ctx context.Context) ([]store.Record, error) {
	folders, err := s.files.List(ctx)
	if err != nil || len(folders) == 0 {
		return nil, store.Failed("list krustlet's store", err)
	}
	held, err := s.files.Digests(ctx, folders)
	var records []store.Record
	isListed := map[string]bool{}
	for _, folder := range folders {
		name := nameOf(folder)
		if name == "" || isListed[name] {
			continue
		}
		isListed[name] = true
		records = append(records, store.Record{Name: name, ID: held[folder], Ours: store.IsRef(name)})
	}
	return records, store.Failed("read krustlet's store", err)
}

// Remove implements store.Store.
func (s *Store) Remove(ctx context.Context, names []string) error {
	folders, err := s.files.List(ctx)
	if err != nil {
		return store.Failed("list krustlet's store", err)
	}
	for _, folder := range folders {
		name := nameOf(folder)
		if name == "" || !slices.Contains(names, name) {
			continue
		}
		if err := s.files.Remove(ctx, folder); err != nil {
			return store.Failed("remove "+name, err)
		}
	}
	return nil
}

// PruneMarks implements store.PruneMarker. A mark is an empty module in a folder that no name leads to.
func (s *Store) PruneMarks(ctx context.Context) ([]store.PruneMark, error) {
	folders, err := s.files.List(ctx)
	atTop := slices.DeleteFunc(folders, func(folder string) bool { return strings.Contains(folder, "/") })
	return store.PruneMarksAmong(atTop), store.Failed(store.ListMarksStep, err)
}

// AddPruneMark implements store.PruneMarker.
func (s *Store) AddPruneMark(ctx context.Context, mark store.PruneMark) error {
	empty := ociarchive.Layer{Copy: func(io.Writer) error { return nil }}
	return store.Failed(store.AddMarkStep, s.files.Put(ctx, string(mark), empty))
}

// RemovePruneMark implements store.PruneMarker.
func (s *Store) RemovePruneMark(ctx context.Context, mark store.PruneMark) error {
	return store.Failed(store.RemoveMarkStep, s.files.Remove(ctx, string(mark)))
}
