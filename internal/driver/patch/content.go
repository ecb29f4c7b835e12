package patch

import (
	"bytes"
	"crypto/sha256"
	"io"
	"slices"
)

// largestBuffered is the size up to which a file is held in memory until its sum tells whether it has changed.
const largestBuffered = 1 << 20

// ErrTooDifferent means that a patch would not pay.
const ErrTooDifferent = Doubt("too much of it has changed")

// contentReader hashes the files of one layer, and stashes those that a patch is likely to need.
type contentReader struct {
	stash     *Stash // Nil keeps nothing.
	allowance Weight // What more may be stashed.
	buffer    []byte
}

// read returns the sum of a file. earlier is the entry that had its path before, or nil.
func (r *contentReader) read(content io.Reader, file, earlier *entry) (sum, error) {
	if r.stash != nil && !looksUnchanged(file, earlier) {
		return r.keep(content, file.size)
	}
	if file.size > largestBuffered {
		// If it has changed after all, Stash.Collect reads it again.
		hash := sha256.New()
		_, err := io.Copy(hash, content)
		return sum(hash.Sum(nil)), err
	}
	r.buffer = slices.Grow(r.buffer, int(file.size))
	data := r.buffer[:file.size]
	if _, err := io.ReadFull(content, data); err != nil {
		return sum{}, err
	}
	whole := sha256.Sum256(data)
	found := sum(whole[:])
	if r.stash == nil || found == earlier.sum {
		return found, nil
	}
	return r.keep(bytes.NewReader(data), file.size)
}

// looksUnchanged goes by the header alone. Hard links are left out, since they are known only at the layer's end.
func looksUnchanged(file, earlier *entry) bool {
	if earlier == nil || file.size != earlier.size || file.modified != earlier.modified {
		return false
	}
	before := earlier.attributes.Value()
	before.Links = ""
	return before == file.attributes.Value()
}

func (r *contentReader) keep(content io.Reader, size int64) (sum, error) {
	if size > int64(r.allowance-entryWeight) {
		return sum{}, ErrTooDifferent
	}
	r.allowance -= weightOf(size)
	return r.stash.add(content)
}
