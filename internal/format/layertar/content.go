package layertar

import (
	"bytes"
	"crypto/sha256"
	"io"
	"slices"
)

// largestBuffered is the size up to which a file is held in memory until its sum shows whether it has changed.
const largestBuffered = 1 << 20

// ErrTooDifferent means that a delta would not pay.
const ErrTooDifferent = Refusal("too much of it has changed")

// RenewedError is ErrTooDifferent for a layer that starts with many files, all of which have changed.
type RenewedError struct {
	Oldest int64 // The earliest time among those files, in Unix nanoseconds.
}

func (RenewedError) Error() string { return "all of its files seem to have changed" }
func (RenewedError) Unwrap() error { return ErrTooDifferent }

// A layer counts as renewed once this many files have changed, and have used up this share of the limit.
const (
	leastRenewedFiles = 100
	limitPerRenewal   = 4
)

// contentReader hashes the files of one layer, and stashes those that a delta is likely to need.
type contentReader struct {
	stash          *Stash // Nil keeps nothing.
	stashed, limit Weight
	buffer         []byte

	// These are about the files that the earlier layer has too.
	hasUnchanged bool
	changedFiles int
	oldestChange int64
}

// read returns the sum of a file. earlier is the entry that had its path before, or nil.
func (r *contentReader) read(content io.Reader, file, earlier *entry) (sum, error) {
	if r.stash != nil && !looksUnchanged(file, earlier) {
		return r.keep(content, file, earlier)
	}
	if file.size > largestBuffered {
		// If it has changed after all, Stash.Collect reads it again.
		r.hasUnchanged = true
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
		r.hasUnchanged = true
		return found, nil
	}
	return r.keep(bytes.NewReader(data), file, earlier)
}

// looksUnchanged compares only the headers. Hard links are left out, since they are known only at the layer's end.
func looksUnchanged(file, earlier *entry) bool {
	if earlier == nil || file.size != earlier.size || file.modified != earlier.modified {
		return false
	}
	before := earlier.attributes.Value()
	before.Links = ""
	return before == file.attributes.Value()
}

func (r *contentReader) keep(content io.Reader, file, earlier *entry) (sum, error) {
	if earlier != nil {
		r.changedFiles++
		r.oldestChange = min(r.oldestChange, file.modified)
	}
	if !r.hasUnchanged && r.changedFiles >= leastRenewedFiles && r.stashed >= r.limit/limitPerRenewal {
		return sum{}, RenewedError{Oldest: r.oldestChange}
	}
	if file.size > int64(r.limit-r.stashed-entryWeight) {
		return sum{}, ErrTooDifferent
	}
	r.stashed += weightOf(file.size)
	return r.stash.add(content)
}
