package layertar

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"unique"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"
)

// An encoded list is a checksum, and then a gzipped stream of gob: the totals, and each folder before its subfolders.

// formatVersion is part of the checksum, so that a list of another version counts as damaged.
const formatVersion = "1"

type encodedFolder struct {
	Opaque bool
	// NewAttributes are the attributes that no earlier folder has used. They are numbered through the whole list.
	NewAttributes []attributes
	Entries       []encodedEntry
}

type encodedEntry struct {
	Name           string
	Attributes     int
	Modified, Size int64
	Sum            []byte // Empty unless it is a regular file.
}

// checksum also covers the diff ID, so that a list is never mistaken for another layer's list.
func checksum(diffID digest.Digest, body []byte) []byte {
	hash := sha256.New()
	hash.Write([]byte(formatVersion + " " + diffID.String() + " "))
	hash.Write(body)
	return hash.Sum(nil)
}

// Encode returns the list as bytes to keep.
func (l *Layer) Encode() ([]byte, error) {
	encoded := bytes.NewBuffer(make([]byte, sha256.Size))
	compressor, err := gzip.NewWriterLevel(encoded, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	e := &encoder{Encoder: gob.NewEncoder(compressor), numbers: map[unique.Handle[attributes]]int{}}
	if err := errors.Join(e.Encode(l.Totals), e.encodeFolder(l.root.folder), compressor.Close()); err != nil {
		return nil, err
	}
	data := encoded.Bytes()
	copy(data, checksum(l.DiffID, data[sha256.Size:]))
	return data, nil
}

type encoder struct {
	*gob.Encoder
	numbers map[unique.Handle[attributes]]int
}

func (e *encoder) encodeFolder(f *folder) error {
	encoded := encodedFolder{Opaque: f.cover == opaque, Entries: make([]encodedEntry, len(f.entries))}
	for i, each := range f.entries {
		number, isKnown := e.numbers[each.attributes]
		if !isKnown {
			number = len(e.numbers)
			e.numbers[each.attributes] = number
			encoded.NewAttributes = append(encoded.NewAttributes, each.attributes.Value())
		}
		encoded.Entries[i] = encodedEntry{Name: each.name, Attributes: number, Modified: each.modified, Size: each.size}
		if each.sum != (sum{}) {
			encoded.Entries[i].Sum = each.sum[:]
		}
	}
	if err := e.Encode(encoded); err != nil {
		return err
	}
	for _, each := range f.entries {
		if !each.isFolder() {
			continue
		}
		if err := e.encodeFolder(each.folder); err != nil {
			return err
		}
	}
	return nil
}

var errDamaged = errors.New("it is damaged")

// Decode returns the list that Encode gave for this very diff ID, or fails.
func Decode(diffID digest.Digest, data []byte) (*Layer, error) {
	if len(data) < sha256.Size || !bytes.Equal(data[:sha256.Size], checksum(diffID, data[sha256.Size:])) {
		return nil, errDamaged
	}
	plain, err := gzip.NewReader(bytes.NewReader(data[sha256.Size:]))
	if err != nil {
		return nil, err
	}
	d := &decoder{Decoder: gob.NewDecoder(plain)}
	layer := &Layer{DiffID: diffID, root: newRoot()}
	if err := d.Decode(&layer.Totals); err != nil {
		return nil, err
	}
	if err := d.decodeFolder(layer.root.folder); err != nil {
		return nil, err
	}
	return layer, nil
}

type decoder struct {
	*gob.Decoder
	numbered []unique.Handle[attributes]
}

func (d *decoder) decodeFolder(f *folder) error {
	var encoded encodedFolder
	if err := d.Decode(&encoded); err != nil {
		return err
	}
	if encoded.Opaque {
		f.cover = opaque
	}
	for _, each := range encoded.NewAttributes {
		d.numbered = append(d.numbered, unique.Make(each))
	}
	f.entries = make([]*entry, len(encoded.Entries))
	for i, each := range encoded.Entries {
		if each.Attributes < 0 || each.Attributes >= len(d.numbered) {
			return errDamaged
		}
		decoded := &entry{
			name: each.Name, attributes: d.numbered[each.Attributes], modified: each.Modified, size: each.Size,
		}
		copy(decoded.sum[:], each.Sum)
		f.entries[i] = decoded
		if decoded.attributes.Value().Type != tar.TypeDir {
			continue
		}
		decoded.folder = &folder{}
		if err := d.decodeFolder(decoded.folder); err != nil {
			return err
		}
	}
	return nil
}
