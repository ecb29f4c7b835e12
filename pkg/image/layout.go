package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/format/ociarchive"
)

// found is an image as its source lists it. The name is empty if the source gives none.
type found struct {
	name     string
	variants []*Variant
}

var errNotRunnable = errors.New("it holds no image that a node can run")

// layout opens the files of an archive or a folder by their slash-separated paths.
type layout func(path string) (file, error)

type file struct {
	*io.SectionReader
	io.Closer
	outside bool // A symbolic link led to this file outside the layout's folder.
}

func (l layout) Size(_ context.Context, blob digest.Digest) (int64, error) {
	opened, err := l(ociarchive.BlobPath(blob))
	if err != nil {
		return 0, err
	}
	defer opened.Close()
	return opened.Size(), nil
}

func (l layout) Open(_ context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	return l(ociarchive.BlobPath(blob.Digest))
}

func (l layout) compressionOf(blob digest.Digest) ociarchive.Compression {
	opened, err := l(ociarchive.BlobPath(blob))
	if err != nil {
		return ociarchive.Uncompressed
	}
	defer opened.Close()
	return ociarchive.Sniff(opened)
}

func readFile[Document any](files layout, path string) (document Document, raw []byte, err error) {
	opened, err := files(path)
	if err != nil {
		return document, nil, err
	}
	defer opened.Close()
	return decodeDocument[Document](opened, path)
}

// images reads index.json. If that is absent or lists nothing, it reads Docker's manifest.json from dockerFiles.
func (l layout) images(ctx context.Context, dockerFiles layout) ([]found, error) {
	index, _, err := readFile[ocispec.Index](l, ocispec.ImageIndexFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(index.Manifests) == 0 {
		return dockerFiles.dockerImages()
	}
	if len(index.Manifests) > maxManifests {
		return nil, fmt.Errorf("it lists more than %d manifests", maxManifests)
	}
	var images []found
	var incomplete error
	var spent quota
	for _, entry := range index.Manifests {
		w := newWalk(l)
		w.quota = &spent
		variants, err := w.collect(ctx, entry)
		// An entry for one platform may be absent as long as another entry is present.
		if errors.Is(err, fs.ErrNotExist) && entry.Platform != nil {
			incomplete = err
		} else if err != nil {
			return nil, err
		}
		images = addPlatforms(images, found{entryName(entry), variants})
	}
	if len(images) == 0 {
		return nil, cmp.Or(incomplete, errNotRunnable)
	}
	return images, nil
}

// entryName ignores a ref.name that is only a tag.
func entryName(entry ocispec.Descriptor) string {
	if name := entry.Annotations[ociarchive.NameAnnotation]; name != "" {
		return name
	}
	if name := entry.Annotations[ocispec.AnnotationRefName]; strings.ContainsAny(name, "/:") {
		return name
	}
	return ""
}

// addPlatforms joins entries of one name that differ in platform, as some tools list them side by side.
func addPlatforms(images []found, next found) []found {
	if len(next.variants) == 0 {
		return images
	}
	for i, earlier := range images {
		if earlier.name == next.name && !sharePlatform(earlier.variants, next.variants) {
			images[i].variants = append(images[i].variants, next.variants...)
			return images
		}
	}
	return append(images, next)
}

func sharePlatform(these, those []*Variant) bool {
	for _, a := range these {
		for _, b := range those {
			if samePlatform(a.Platform, b.Platform) {
				return true
			}
		}
	}
	return false
}

func samePlatform(a, b ocispec.Platform) bool {
	return a.OS == b.OS && a.Architecture == b.Architecture && a.Variant == b.Variant
}
