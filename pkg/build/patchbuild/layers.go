package patchbuild

import (
	"archive/tar"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/format/layertar"
)

// layerHeader holds the owner of a layer's first file. In a COPY's layer, that is what its --chown came to.
type layerHeader struct {
	Owner *owner `json:"owner,omitempty"`
}

type owner struct{ UID, GID int }

// lookUp takes a path with a slash at its start. The first lookup in a layer may have to read that from the engine.
func (b *base) lookUp(ctx context.Context, position int, name string) (layerEntry, error) {
	if position == noLayer {
		return layerEntry{}, nil
	}
	listing, err := b.listing(ctx, position)
	if err != nil {
		return layerEntry{}, err
	}
	return decodeEntry(listing.get(name)), nil
}

// eachIn visits the entries of a layer, in the order of their paths.
func (b *base) eachIn(ctx context.Context, position int, visit func(name string, entry layerEntry)) error {
	if position == noLayer {
		return nil
	}
	listing, err := b.listing(ctx, position)
	if err == nil {
		listing.each("", func(name string, value []byte) { visit(name, decodeEntry(value)) })
	}
	return err
}

// filesAbove merges the layers above the lowest few. A whiteout stays, since it may hide a path of those.
func (b *base) filesAbove(ctx context.Context, floor int) (map[string]layerEntry, error) {
	files := map[string]layerEntry{}
	// closed has the paths that hide whatever a lower layer has in them.
	closed := map[string]bool{}
	for position := len(b.last.DiffIDs) - 1; position >= floor; position-- {
		var closing []string
		err := b.eachIn(ctx, position, func(name string, entry layerEntry) {
			for folder := path.Dir(name); len(closed) > 0 && folder != "/"; folder = path.Dir(folder) {
				if closed[folder] {
					return
				}
			}
			if _, isHidden := files[name]; !isHidden {
				files[name] = entry
			}
			if path.Base(name) == opaqueMark {
				closing = append(closing, path.Dir(name))
			} else if !entry.isFolder() {
				closing = append(closing, name)
			}
		})
		if err != nil {
			return nil, err
		}
		for _, name := range closing {
			closed[name] = true
		}
	}
	return files, nil
}

// opaqueMark is what a listing has in a folder that hides the lower layers' files: .wh..wh..opq, less its prefix.
const opaqueMark = ".wh..opq"

func (b *base) ownerIn(ctx context.Context, position int) (*owner, error) {
	if position == noLayer {
		return nil, nil
	}
	listing, err := b.listing(ctx, position)
	if err != nil {
		return nil, err
	}
	var header layerHeader
	err = json.Unmarshal(listing.get(headerKey), &header)
	return header.Owner, err
}

// listingVersion is part of a listing's name. A listing of another version is made anew from its layer.
const listingVersion = 3

func listingKey(diffID digest.Digest) digest.Digest {
	return digest.FromString(fmt.Sprintf("layer %d\n%s", listingVersion, diffID))
}

func (b *base) listing(ctx context.Context, position int) (*table, error) {
	if b.listings[position] != nil {
		return b.listings[position], nil
	}
	file := b.cache.NotePath(listingKey(b.last.DiffIDs[position]))
	listing, err := openTable(file)
	if err != nil {
		if err := b.writeListing(ctx, position, file); err != nil {
			return nil, fmt.Errorf("a layer of its last whole build cannot be read: %w", err)
		}
		listing, err = openTable(file)
	}
	if err == nil {
		b.listings[position] = listing
	}
	return listing, err
}

func (b *base) walkLayer(ctx context.Context, position int, visit layertar.Visit) error {
	if b.holder == nil {
		return errGone
	}
	content, err := b.holder.Fetch(ctx, []int{position})
	if err != nil {
		return err
	}
	packed, err := content.Open(ctx, position)
	if err != nil {
		return err
	}
	defer packed.Close()
	return layertar.Walk(layertar.Blob{Reader: packed, DiffID: b.last.DiffIDs[position]}, visit)
}

func (b *base) writeListing(ctx context.Context, position int, file string) error {
	writer, err := newTableWriter(b.cache)
	if err != nil {
		return err
	}
	defer writer.discard()
	list := listingWriter{writer: writer, folders: map[string]bool{"/": true}, buffer: make([]byte, 64<<10)}
	if err := b.walkLayer(ctx, position, list.add); err != nil {
		return err
	}
	header, err := json.Marshal(list.header)
	if err != nil {
		return err
	}
	return writer.commit(file, header)
}

// listingWriter stores what a patch build needs to know of each entry in a layer.
type listingWriter struct {
	writer  *tableWriter
	folders map[string]bool // The folders that have an entry so far.
	header  layerHeader
	buffer  []byte
}

func (l *listingWriter) add(header *tar.Header, content io.Reader) error {
	name := path.Clean("/" + header.Name)
	for folder := path.Dir(name); !l.folders[folder]; folder = path.Dir(folder) {
		if err := l.put(folder, layerEntry{What: anOddFolder}); err != nil {
			return err
		}
	}
	entry, err := describeEntry(header, content, l.buffer)
	if err != nil {
		return err
	}
	removed, isWhiteout := strings.CutPrefix(path.Base(name), layertar.WhiteoutPrefix)
	switch {
	case isWhiteout:
		// A layer may remove a path and bring it anew. Passing over other removals errs towards a whole build.
		name, entry = path.Join(path.Dir(name), removed), layerEntry{What: aWhiteout}
		if l.folders[name] {
			return nil
		}
	case header.Typeflag == tar.TypeLink:
		if file := decodeEntry(l.writer.get(path.Clean("/" + header.Linkname))); file.What == aFile {
			entry = file
		}
	case !entry.isFolder() && l.header.Owner == nil:
		l.header.Owner = &owner{UID: header.Uid, GID: header.Gid}
	}
	return l.put(name, entry)
}

func (l *listingWriter) put(name string, entry layerEntry) error {
	if entry.isFolder() {
		l.folders[name] = true
	}
	data, err := binary.Append(nil, binary.LittleEndian, entry)
	if err != nil {
		return err
	}
	return l.writer.put(name, data)
}
