// Package cache is devload's own store of images, by digest. One cache holds builds, and another fetched images.
//
// A blob appears by rename once it is whole, so runs need no lock, and a killed
// one leaves at most a draft, which a later one removes.
package cache

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/atomicfile"
	"github.com/devload/devload/internal/base/hostpath"
)

const (
	// Prefix starts the source that names an image in the cache by its digest.
	Prefix = "cache://"
	// BaseAnnotation is on the manifest of a patch build. It is the engine's ID of the image with the lower layers.
	BaseAnnotation = "dev.devload.base"
	draftPrefix    = ".draft-"
)

// Cache is a folder that is laid out as an OCI layout's blobs.
type Cache struct{ Folder string }

// Default is the user's cache.
func Default() (Cache, error) {
	usual, err := Usual()
	if err != nil {
		return Cache{}, fmt.Errorf("find a folder for the build cache: %w", err)
	}
	return usual.Cache(), nil
}

// Holding returns the cache that has a blob, or fs.ErrNotExist. The digest must be valid.
// A build is whole in one cache, and the newer copy is the less likely to have been trimmed.
func Holding(blob digest.Digest) (Cache, error) {
	place, _ := Newest(func(place Place) string { return place.Cache().Path(blob) })
	if place == "" {
		return Cache{}, fs.ErrNotExist
	}
	return place.Cache(), nil
}

func (c Cache) blobs() string { return filepath.Join(c.Folder, "blobs", "sha256") }

// Path is where a blob is, or would be. The digest must be valid.
func (c Cache) Path(blob digest.Digest) string { return filepath.Join(c.blobs(), blob.Encoded()) }

// Keep marks a blob as just used, and reports whether it is there and whole.
func (c Cache) Keep(blob ocispec.Descriptor) bool {
	if blob.Digest.Validate() != nil {
		return false
	}
	info, err := os.Stat(c.Path(blob.Digest))
	if err != nil || info.Size() != blob.Size {
		return false
	}
	err = os.Chtimes(c.Path(blob.Digest), time.Time{}, time.Now())
	return err == nil
}

// Put stores what write produces.
func (c Cache) Put(mediaType string, write func(io.Writer) error) (blob ocispec.Descriptor, err error) {
	defer func() {
		if path, ok := errors.AsType[*fs.PathError](err); ok && filepath.Dir(path.Path) == c.blobs() {
			err = fmt.Errorf("write to the build cache: %w; make room there, or point %s elsewhere",
				err, hostpath.CacheVariable())
		}
	}()
	if err := os.MkdirAll(c.blobs(), 0o750); err != nil {
		return blob, err
	}
	draft, err := os.CreateTemp(c.blobs(), draftPrefix+"*")
	if err != nil {
		return blob, err
	}
	defer func() { _ = os.Remove(draft.Name()) }() // It is gone after the rename.
	hash := digest.SHA256.Digester()
	buffered := bufio.NewWriterSize(io.MultiWriter(draft, hash.Hash()), 256<<10)
	err = write(buffered)
	if err == nil {
		err = buffered.Flush()
	}
	size, seekErr := draft.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, seekErr, draft.Close()); err != nil {
		return blob, err
	}
	blob = ocispec.Descriptor{MediaType: mediaType, Digest: hash.Digest(), Size: size}
	return blob, c.commit(draft.Name(), blob)
}

// commit gives a finished draft the name of its blob.
func (c Cache) commit(draft string, blob ocispec.Descriptor) error {
	err := os.Rename(draft, c.Path(blob.Digest))
	// Windows cannot replace a blob that another run is reading, but that copy serves as well.
	if err == nil || c.Keep(blob) {
		return nil
	}
	return atomicfile.Rename(draft, c.Path(blob.Digest))
}

// PutBytes stores data that is at hand.
func (c Cache) PutBytes(mediaType string, data []byte) (ocispec.Descriptor, error) {
	return c.Put(mediaType, func(to io.Writer) error {
		_, err := to.Write(data)
		return err
	})
}

// DraftPath names a new file that may become a note. Trim removes it if its writer is killed.
func (c Cache) DraftPath() string { return filepath.Join(c.blobs(), draftPrefix+rand.Text()) }

// NotePath is the path of a remembered fact. It is among the blobs, so that Trim removes old facts too.
func (c Cache) NotePath(key digest.Digest) string { return c.Path(key) + ".note" }

// Remember stores a small fact under a key.
func (c Cache) Remember(key digest.Digest, fact []byte) error {
	return atomicfile.Write(c.NotePath(key), fact, 0o600)
}

// Recall returns nil for a fact that was never stored, or was trimmed.
func (c Cache) Recall(key digest.Digest) []byte {
	fact, _ := os.ReadFile(c.NotePath(key))
	return fact
}

// Remove deletes a blob or a note. It returns the bytes freed, or in a dry run, to be freed.
func Remove(path string, dryRun bool) (freed int64) {
	info, err := os.Stat(path)
	if err != nil || !dryRun && os.Remove(path) != nil {
		return 0
	}
	return info.Size()
}
