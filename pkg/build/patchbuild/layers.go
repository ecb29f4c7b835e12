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

// inLayer is what a layer has at a path. Its values are stored.
type inLayer uint8

const (
	nothing inLayer = iota
	aFolder
	// anOddFolder has no entry of its own, or has attributes that a patch layer would lose.
	anOddFolder
	aFile // Or a link, or anything else that holds no paths.
	aWhiteout
)

// layerEntry is the part of a tar header that a patch build needs. Its fields are exported for encoding/binary.
type layerEntry struct {
	What     inLayer
	Mode     int64
	UID, GID int64
	Modified int64 // In seconds since 1970.
}

func (e layerEntry) isFolder() bool { return e.What == aFolder || e.What == anOddFolder }

// layerHeader holds the owner of a layer's first file. In a COPY's layer, that is what its --chown came to.
type layerHeader struct {
	Owner *owner `json:"owner,omitempty"`
}

type owner struct{ UID, GID int }

// lookUp takes a path with a slash at its start. The first lookup in a layer may have to read that from the engine.
func (b *base) lookUp(ctx context.Context, position int, name string) (layerEntry, error) {
	var entry layerEntry
	if position == noLayer {
		return entry, nil
	}
	listing, err := b.listing(ctx, position)
	if err == nil {
		_, _ = binary.Decode(listing.get(name), binary.LittleEndian, &entry) // No data leaves it at nothing.
	}
	return entry, err
}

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

func listingKey(diffID digest.Digest) digest.Digest {
	return digest.FromString(fmt.Sprintf("layer %d\n%s", formatVersion, diffID))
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

func (b *base) writeListing(ctx context.Context, position int, file string) error {
	content, err := b.holder.Fetch(ctx, []int{position})
	if err != nil {
		return err
	}
	packed, err := content.Open(ctx, position)
	if err != nil {
		return err
	}
	defer packed.Close()
	writer, err := newTableWriter(b.cache)
	if err != nil {
		return err
	}
	defer writer.discard()
	list := listingWriter{writer: writer, folders: map[string]bool{"/": true}}
	blob := layertar.Blob{Reader: packed, DiffID: b.last.DiffIDs[position]}
	if err := layertar.Walk(blob, list.add); err != nil {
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
}

func (l *listingWriter) add(header *tar.Header, _ io.Reader) error {
	name := path.Clean("/" + header.Name)
	for folder := path.Dir(name); !l.folders[folder]; folder = path.Dir(folder) {
		if err := l.put(folder, layerEntry{What: anOddFolder}); err != nil {
			return err
		}
	}
	entry := layerEntry{
		What: aFile, Mode: header.Mode & 0o7777, UID: int64(header.Uid), GID: int64(header.Gid),
		Modified: header.ModTime.Unix(),
	}
	removed, isWhiteout := strings.CutPrefix(path.Base(name), layertar.WhiteoutPrefix)
	switch {
	case isWhiteout:
		// A layer may remove a path and bring it anew. Passing over other removals errs towards a whole build.
		name, entry.What = path.Join(path.Dir(name), removed), aWhiteout
		if l.folders[name] {
			return nil
		}
	case header.Typeflag == tar.TypeDir && layertar.HasXattrs(header):
		entry.What = anOddFolder
	case header.Typeflag == tar.TypeDir:
		entry.What = aFolder
	case l.header.Owner == nil:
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
