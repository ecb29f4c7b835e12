package image

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/format/wasm"
)

// fromCache opens what one of devload's builders put in the build cache: a manifest, an index or a wasm binary.
func (s *Set) fromCache(ctx context.Context, root digest.Digest) (_ []found, err error) {
	defer func() {
		if errors.Is(err, fs.ErrNotExist) {
			err = problem.ImageNotFound.Errorf("the build %s is not in the cache any more; build it again", root)
		}
	}()
	if err := root.Validate(); err != nil {
		return nil, problem.Usage.Errorf("%q is not the digest of a build: %w", root, err)
	}
	store, err := cache.Holding(root)
	if err != nil {
		return nil, err
	}
	files, err := s.openFolder(store.Folder)
	if err != nil {
		return nil, err
	}
	opened, err := files(ociarchive.BlobPath(root))
	if err != nil {
		return nil, err
	}
	s.onClose(opened)
	blob := ocispec.Descriptor{Digest: root, Size: opened.Size()}
	if kind, err := wasm.KindOf(io.NewSectionReader(opened, 0, blob.Size)); err == nil {
		binary := module{blob: blob, kind: kind, store: sections{root: opened.SectionReader}}
		return []found{{variants: []*Variant{moduleVariant(binary)}}}, nil
	}
	variants, err := newWalk(files).runnable(ctx, blob)
	if err == nil {
		err = s.joinWithBase(ctx, variants[0])
	}
	return []found{{variants: variants}}, err
}
