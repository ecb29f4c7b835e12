package noderuntime

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/ociarchive"
)

// ModuleFiles is krustlet's store of modules. Its paths are folders within that store.
type ModuleFiles interface {
	// List gives the folders that have a module, the latest written first.
	List(ctx context.Context) ([]string, error)
	// Digests hashes the modules in those of the folders that have one.
	Digests(ctx context.Context, folders []string) (map[string]digest.Digest, error)
	// Put and Copy replace a module in one step, after removing the digest.txt that spoke of the old one.
	Put(ctx context.Context, folder string, module ociarchive.Layer) error
	Copy(ctx context.Context, from, to string) error
	Remove(ctx context.Context, folder string) error
	Close()
}

const (
	moduleStore = ".oci/modules"
	moduleFile  = "module.wasm"
	digestFile  = "digest.txt"
)

// Krustlet is the runtime of a krustlet node. An image's ID there is its module's digest.
type Krustlet struct {
	Files ModuleFiles

	wanted []Wanted            // By the last survey, which every write follows.
	stored map[string][]string // Each name's folders, by the last inventory.
}

// folders are where krustlet looks for a name. It does not normalise, so there is one for each spelling.
func (k *Krustlet) folders(name string) (folders []string, _ error) {
	colon := strings.LastIndexByte(name, ':')
	if colon < 0 || strings.Contains(name, "@") {
		return nil, errors.New("krustlet's store does not tell digests apart; give the image a tag with `devload load --as NAME`")
	}
	repositories := []string{name[:colon]}
	for _, w := range k.wanted {
		if name == w.Name || name == w.Ref {
			repositories = append(repositories, w.Spellings...)
		}
	}
	for _, repository := range repositories {
		folder := repository + "/" + name[colon+1:]
		if !fs.ValidPath(folder) || strings.Contains(folder, `\`) {
			return nil, fmt.Errorf("the name %q would lead out of krustlet's store", name)
		}
		folders = append(folders, folder)
	}
	slices.Sort(folders)
	return slices.Compact(folders), nil
}

// Survey implements Runtime.
func (k *Krustlet) Survey(ctx context.Context, wanted []Wanted) (Holdings, error) {
	k.wanted = wanted
	has, byName := Holdings{Names: map[string]digest.Digest{}, Chains: Digests{}, WholeImages: true}, map[string][]string{}
	var all []string
	for _, w := range wanted {
		for _, name := range []string{w.Name, w.Ref} {
			folders, err := k.folders(name)
			if err != nil {
				return has, err
			}
			byName[name], all = folders, append(all, folders...)
		}
	}
	held, err := k.Files.Digests(ctx, all)
	for name, folders := range byName {
		if !slices.ContainsFunc(folders, func(folder string) bool { return held[folder] != held[folders[0]] }) {
			has.Names[name] = held[folders[0]]
		}
	}
	for _, w := range wanted {
		if has.Names[w.Ref] != w.ID {
			has.Chains[w.ID] = false // Another name's copy is no help: each reference gets its own.
		} else if _, decided := has.Chains[w.ID]; !decided {
			has.Chains[w.ID] = true
		}
	}
	return has, failed("read krustlet's store", err)
}

// Blobs implements Runtime.
func (*Krustlet) Blobs(context.Context) (Digests, error) { return Digests{}, nil }

// Import implements Runtime.
func (k *Krustlet) Import(ctx context.Context, archive ociarchive.Archive) error {
	for _, module := range archive.Layers {
		var folders []string
		for _, w := range k.wanted {
			if own, _ := k.folders(w.Ref); w.ID == module.Digest {
				folders = append(folders, own...)
			}
		}
		if err := k.Files.Put(ctx, folders[0], module); err != nil {
			return failed("write to krustlet's store", err)
		}
		if err := k.copyTo(ctx, folders[0], folders[1:]); err != nil {
			return err
		}
	}
	return nil
}

// Name implements Runtime.
func (k *Krustlet) Name(ctx context.Context, images []ociarchive.Image) error {
	for _, image := range images {
		from, _ := k.folders(image.Ref) // The survey has checked both.
		to, _ := k.folders(image.Name)
		if err := k.copyTo(ctx, from[0], to); err != nil {
			return err
		}
	}
	return nil
}

// Stamp implements Stamper. A module's time is that of its file.
func (k *Krustlet) Stamp(ctx context.Context, refs []string) error {
	var ontoItself []ociarchive.Image
	for _, ref := range refs {
		ontoItself = append(ontoItself, ociarchive.Image{Name: ref, Ref: ref})
	}
	return k.Name(ctx, ontoItself)
}

func (k *Krustlet) copyTo(ctx context.Context, from string, folders []string) error {
	for _, folder := range folders {
		if err := k.Files.Copy(ctx, from, folder); err != nil {
			return failed("write "+path.Join(folder, moduleFile), err)
		}
	}
	return nil
}

// Records implements Runtime. A module is never there in part, so a failed load has nothing to take back.
func (*Krustlet) Records(context.Context) ([]Record, error) { return nil, nil }

// Inventory lists every name once, in its full form.
func (k *Krustlet) Inventory(ctx context.Context) (all []Stored, _ error) {
	folders, err := k.Files.List(ctx)
	if k.stored = map[string][]string{}; err != nil || len(folders) == 0 {
		return nil, failed("list krustlet's store", err)
	}
	held, err := k.Files.Digests(ctx, folders)
	for _, folder := range folders {
		if named, err := reference.ParseDockerRef(path.Dir(folder) + ":" + path.Base(folder)); err == nil {
			name := named.String()
			if k.stored[name] = append(k.stored[name], folder); len(k.stored[name]) == 1 {
				all = append(all, Stored{Name: name, ID: held[folder], Ours: looksOurs(name)})
			}
		}
	}
	return all, failed("read krustlet's store", err)
}

// Remove implements Runtime, for names of the last inventory.
func (k *Krustlet) Remove(ctx context.Context, names []string) error {
	for _, name := range names {
		var err error
		for _, folder := range k.stored[name] {
			err = errors.Join(err, k.Files.Remove(ctx, folder))
		}
		if err != nil {
			return failed("remove "+name, err)
		}
	}
	return nil
}

// Close implements Runtime.
func (k *Krustlet) Close() { k.Files.Close() }
