package patchbuild

import (
	"archive/tar"
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/format/layertar"
)

// Patch is a patch build.
type Patch struct {
	Name string
	// ID is the image's ID, and BaseID is the ID of the whole build below it. They are equal if nothing has changed.
	ID, BaseID digest.Digest
	// Entries are all that differs from the whole build, each after the folders that hold it.
	Entries []Entry
	// Volumes are the folders that the image declares as such.
	Volumes []string
	// Replaces is set on the Patch that stands for a whole build which took the place of a patch build, and came out
	// with the same files. It is the ID of that patch build. The only entries are then those of the mappings.
	Replaces digest.Digest
	// IsEarly is true if this is no image, but the saved files ahead of their whole build.
	IsEarly bool
	// Below is set once the patch layer is stored in devload's cache.
	Below Below
	// Unmapped names each mapping whose files the patch layer lacks, with the reason.
	Unmapped error

	config []byte
	layer  []byte // Nil if there are no entries.
}

// Below is the engine's image that holds the lower layers of a patch build in the cache. Build records store it.
type Below struct {
	ID digest.Digest `json:"id"`
	// Tagged is when the engine last gave it a name, in nanoseconds of the engine's own clock.
	Tagged int64 `json:"tagged"`
	Names  int   `json:"names"` // How many names it had then.
}

// Action is what an entry does to its path.
type Action int

// The actions.
const (
	Write Action = iota
	Remove
	// Keep is a folder that is as in the whole build. A layer must list it, or some runtimes reset its owner and mode.
	Keep
)

// Entry is one path of the image.
type Entry struct {
	Path   string // It starts with a slash.
	Action Action
	Source string // The changed path of the context that has led to this entry, if one has.
	// IsFolder is also true if the entry removes a folder.
	IsFolder bool
	IsMapped bool // It comes from a mapping, and no whole build has it.
	IsNew    bool // The whole build has nothing at Path.
	// Header and Content are for Write and Keep. The header has no name and no size.
	Header  tar.Header
	Content []byte
}

// IsWithin reports whether a path of an image is the folder, or lies in it. Both must be clean and absolute.
// It cannot use path/filepath, since an image's paths follow Linux's rules on any machine.
func IsWithin(folder, name string) bool {
	return name == folder || strings.HasPrefix(name, strings.TrimSuffix(folder, "/")+"/")
}

// Archive packs entries as a layer. It is not compressed, since the engine and each node would only undo that.
func Archive(entries []Entry) ([]byte, error) {
	var packed bytes.Buffer
	layer := tar.NewWriter(&packed)
	for _, entry := range entries {
		header := entry.Header
		header.Name, header.Size = strings.TrimPrefix(entry.Path, "/"), int64(len(entry.Content))
		switch {
		case entry.Action == Remove:
			header = *layertar.Whiteout(header.Name)
		case header.Typeflag == tar.TypeDir:
			header.Name += "/"
		}
		if err := layer.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := layer.Write(entry.Content); err != nil {
			return nil, err
		}
	}
	err := layer.Close()
	return packed.Bytes(), err
}

func (b *base) patchWith(name string, entries []Entry) (*Patch, error) {
	patch := &Patch{
		Name: name, BaseID: digest.FromBytes(b.rawConfig), Entries: entries, config: b.rawConfig,
		Volumes: slices.Sorted(maps.Keys(b.config.Config.Volumes)),
	}
	if len(entries) > 0 {
		var err error
		patch.layer, err = Archive(entries)
		if err != nil {
			return nil, err
		}
		patch.config, err = b.configWith(digest.FromBytes(patch.layer))
		if err != nil {
			return nil, err
		}
	}
	patch.ID = digest.FromBytes(patch.config)
	return patch, nil
}

// Files counts the paths that the patch layer writes or removes.
func (p *Patch) Files() (count int) {
	for _, entry := range p.Entries {
		if entry.Action != Keep {
			count++
		}
	}
	return count
}

// Deleted returns a path of the context that the patch layer hides, and that stays in the layers below.
// It returns nothing if no path is deleted.
func (p *Patch) Deleted() string {
	at := slices.IndexFunc(p.Entries, func(entry Entry) bool { return entry.Action == Remove })
	if at < 0 {
		return ""
	}
	return p.Entries[at].Source
}
