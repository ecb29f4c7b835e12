package patchbuild

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/devload/devload/internal/base/atomicfile"
	"github.com/devload/devload/internal/cache"
)

// formatVersion is part of the name of each record that this package keeps in the cache.
// A whole build of version 1 may lack an edit that BuildKit missed, so it is never patched.
const formatVersion = 2

// headerKey is the key of a table's own description. No path has this byte.
const headerKey = "\x00"

var bucketName = []byte("paths")

// table is values by path, in a file that is written once. A lookup reads only a few pages of it,
// so that a save costs the same in a large project as in a small one.
type table struct {
	db     *bbolt.DB
	tx     *bbolt.Tx
	bucket *bbolt.Bucket
}

func openTable(path string) (*table, error) {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return nil, err
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // The cache drops what has not been used for longest.
	t := &table{db: db}
	t.tx, err = db.Begin(false)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	t.bucket = t.tx.Bucket(bucketName)
	if t.bucket == nil {
		t.close()
		return nil, errors.New(path + " is empty")
	}
	return t, nil
}

func (t *table) close() {
	_ = t.tx.Rollback()
	_ = t.db.Close()
}

// get returns nil for a path that the table lacks. The value lasts until close.
func (t *table) get(path string) []byte { return t.bucket.Get([]byte(path)) }

// each visits the paths that start with the prefix.
func (t *table) each(prefix string, visit func(path string, value []byte)) {
	cursor := t.bucket.Cursor()
	for key, value := cursor.Seek([]byte(prefix)); key != nil; key, value = cursor.Next() {
		if !bytes.HasPrefix(key, []byte(prefix)) {
			return
		}
		if string(key) != headerKey {
			visit(string(key), value)
		}
	}
}

// batchSize bounds the memory that a table takes while it is written.
const batchSize = 4096

// tableWriter makes a table in a draft, which gets its name only when it is whole.
type tableWriter struct {
	draft   string
	db      *bbolt.DB
	pending [][2][]byte
}

func newTableWriter(store cache.Cache) (*tableWriter, error) {
	draft := store.DraftPath()
	db, err := bbolt.Open(draft, 0o600, &bbolt.Options{NoSync: true, NoGrowSync: true})
	return &tableWriter{draft: draft, db: db}, err
}

func (w *tableWriter) put(path string, value []byte) error {
	w.pending = append(w.pending, [2][]byte{[]byte(path), value})
	if len(w.pending) < batchSize {
		return nil
	}
	return w.flush()
}

// get returns nil for a path that has not been put.
func (w *tableWriter) get(path string) (value []byte) {
	for _, pair := range slices.Backward(w.pending) {
		if string(pair[0]) == path {
			return pair[1]
		}
	}
	_ = w.db.View(func(tx *bbolt.Tx) error { // The next flush reports a failure.
		if bucket := tx.Bucket(bucketName); bucket != nil {
			value = bytes.Clone(bucket.Get([]byte(path)))
		}
		return nil
	})
	return value
}

func (w *tableWriter) flush() error {
	defer func() { w.pending = w.pending[:0] }()
	return w.db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists(bucketName)
		if err != nil {
			return err
		}
		bucket.FillPercent = 1 // The paths come nearly in order.
		for _, pair := range w.pending {
			if err := bucket.Put(pair[0], pair[1]); err != nil {
				return err
			}
		}
		return nil
	})
}

// fillFrom adds the paths of another table that this one lacks.
func (w *tableWriter) fillFrom(other *table) error {
	if err := w.flush(); err != nil {
		return err
	}
	return w.db.Update(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket(bucketName)
		return other.bucket.ForEach(func(path, value []byte) error {
			if bucket.Get(path) != nil {
				return nil
			}
			return bucket.Put(path, value)
		})
	})
}

func (w *tableWriter) commit(path string, header []byte) error {
	if err := errors.Join(w.put(headerKey, header), w.flush(), w.db.Sync(), w.db.Close()); err != nil {
		return err
	}
	return atomicfile.Rename(w.draft, path)
}

// discard does nothing after commit.
func (w *tableWriter) discard() {
	_ = w.db.Close()
	_ = os.Remove(w.draft)
}
