// Package delta turns a layer that a node lacks into a delta for a layer that it has.
//
// Its index remembers the files of the layers that were sent whole, and which of those layers each repository had last.
// The index may be lost or damaged at any time. That only costs a whole layer.
package delta

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/format/layertar"
)

const (
	// indexFolder holds the format's version in its name.
	indexFolder   = "layers-v1"
	indexLimit    = 64 << 20
	leastFileSize = 32 << 10 // See cache.Trimmer.
)

// Index is kept in the user's cache folder. Its methods may be called from any goroutine.
type Index struct {
	// ReadOnly is for a dry run.
	ReadOnly bool

	updating sync.Mutex // Held while a repository's bases are read and written again.
}

func listName(diffID digest.Digest) string { return diffID.Encoded() + ".list" }

// find returns the path of the newest copy of a file, or nothing.
func find(name string) string {
	place, _ := cache.Newest(func(place cache.Place) string { return place.Join(indexFolder, name) })
	if place == "" {
		return ""
	}
	return place.Join(indexFolder, name)
}

// HasList reports whether the index seems to know a layer's files.
func (*Index) HasList(diffID digest.Digest) bool {
	return digest.SHA256.Validate(diffID.Encoded()) == nil && find(listName(diffID)) != ""
}

var errNotListed = errors.New("the index has no list of its files")

// list reads a layer's list. It removes a file that is damaged, so that the layer is listed anew when it is next sent.
func (x *Index) list(diffID digest.Digest) (*layertar.Layer, error) {
	if !x.HasList(diffID) {
		return nil, errNotListed
	}
	path := find(listName(diffID))
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	layer, err := layertar.Decode(diffID, data)
	switch {
	case x.ReadOnly:
	case err != nil:
		_ = os.Remove(path)
	default:
		touch(path)
	}
	return layer, err
}

// touch protects a file from the trimmer, which removes the least recently used first.
func touch(path string) { _ = os.Chtimes(path, time.Time{}, time.Now()) }

func refusalName(diffID digest.Digest) string {
	return digest.FromString(diffID.String()).Encoded() + ".doubt"
}

// keepRefusal notes a failure that says that a layer can never be listed, so that it is not read for that again.
func (x *Index) keepRefusal(diffID digest.Digest, failure error) {
	refusal, isRefusal := errors.AsType[layertar.Refusal](failure)
	if isRefusal && refusal != layertar.ErrTooDifferent {
		_ = x.write(refusalName(diffID), []byte(refusal)) // Without it, the layer is only read once more.
	}
}

// refusal returns what keepRefusal has noted, or nil.
func (*Index) refusal(diffID digest.Digest) error {
	reason, _ := os.ReadFile(find(refusalName(diffID))) // Most layers have no such file.
	if len(reason) == 0 {
		return nil
	}
	return layertar.Refusal(reason)
}

func (x *Index) keepList(layer *layertar.Layer) error {
	data, err := layer.Encode()
	if err != nil {
		return err
	}
	return x.write(listName(layer.DiffID), data)
}

func (x *Index) write(name string, data []byte) error {
	if x.ReadOnly {
		return nil
	}
	return cache.WriteFile(indexFolder, name, data, cache.Trimmer{Limit: indexLimit, LeastSize: leastFileSize})
}
