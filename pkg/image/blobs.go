package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
)

// maxDocumentSize bounds indexes, manifests and configs. Registries stop at 4 MiB.
const maxDocumentSize = 8 << 20

// blobStore holds blobs by digest. A missing blob gives fs.ErrNotExist, either on opening or on reading.
type blobStore interface {
	Size(ctx context.Context, blob digest.Digest) (int64, error)
	Open(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error)
}

func checkDescriptor(blob ocispec.Descriptor) error {
	if err := blob.Digest.Validate(); err != nil || blob.Size < 0 {
		return fmt.Errorf("it lists a blob with the invalid digest %q or size %d", blob.Digest, blob.Size)
	}
	return nil
}

func openVerified(ctx context.Context, store blobStore, blob ocispec.Descriptor) (io.ReadCloser, error) {
	if err := checkDescriptor(blob); err != nil {
		return nil, err
	}
	stream, err := store.Open(ctx, blob)
	if err != nil {
		return nil, err
	}
	// A symbolic link may lead to any of the user's files, so the whole file is checked before a byte is passed on.
	if linked, isFile := stream.(file); isFile && linked.outside {
		if err := verifyWhole(ctx, linked, blob); err != nil {
			_ = stream.Close()
			return nil, err
		}
	}
	return newVerifiedReader(stream, blob), nil
}

func verifyWhole(ctx context.Context, data io.ReaderAt, blob ocispec.Descriptor) error {
	// The context is checked each time that this many bytes have been read.
	const betweenChecks = 16 << 20
	reader := newVerifiedReader(io.NopCloser(io.NewSectionReader(data, 0, blob.Size)), blob)
	for ctx.Err() == nil {
		_, err := io.CopyN(io.Discard, reader, betweenChecks)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func newVerifiedReader(stream io.ReadCloser, blob ocispec.Descriptor) *verifiedReader {
	return &verifiedReader{ReadCloser: stream, blob: blob, left: blob.Size, hash: blob.Digest.Verifier()}
}

// verifiedReader withholds a corrupt blob's last bytes, so that no receiver mistakes the blob for complete.
type verifiedReader struct {
	io.ReadCloser
	blob ocispec.Descriptor
	left int64
	hash digest.Verifier
}

func (r *verifiedReader) Read(p []byte) (n int, err error) {
	if r.left > 0 {
		n, err = r.ReadCloser.Read(p[:min(int64(len(p)), r.left)])
		_, _ = r.hash.Write(p[:n])
		r.left -= int64(n)
	}
	switch {
	case r.left == 0 && r.hash.Verified():
		return n, io.EOF
	case r.left == 0:
		return 0, problem.BadArchive.Errorf("blob %s is corrupt: its bytes do not match its digest; "+
			"build or save the image again", r.blob.Digest)
	case errors.Is(err, io.EOF):
		return 0, problem.BadArchive.Errorf("blob %s is truncated: %d bytes are missing; "+
			"build or save the image again", r.blob.Digest, r.left)
	}
	return n, err
}

// readDocument reads and decodes a small JSON blob, and returns its exact bytes too.
func readDocument[Document any](
	ctx context.Context, store blobStore, blob ocispec.Descriptor,
) (Document, []byte, error) {
	var document Document
	if blob.Size > maxDocumentSize {
		return document, nil, errTooLarge(blob.Digest.String())
	}
	stream, err := openVerified(ctx, store, blob)
	if err != nil {
		return document, nil, err
	}
	defer stream.Close()
	return decodeDocument[Document](stream, blob.Digest.String())
}

func decodeDocument[Document any](from io.Reader, name string) (document Document, raw []byte, err error) {
	raw, err = io.ReadAll(io.LimitReader(from, maxDocumentSize+1))
	if err != nil {
		return document, nil, err
	}
	if len(raw) > maxDocumentSize {
		return document, nil, errTooLarge(name)
	}
	// Each element of a list costs far more memory than the few bytes that it takes in JSON.
	if countEntries(raw) > maxEntries {
		return document, nil, fmt.Errorf(
			"%s has more than %d entries, the limit for an index, manifest or config", name, maxEntries)
	}
	if err := json.Unmarshal(raw, &document); err != nil {
		return document, nil, fmt.Errorf("%s is not the JSON that it should be: %w", name, err)
	}
	return document, raw, nil
}

const maxEntries = 50_000

// countEntries counts the commas of JSON that are outside its strings.
func countEntries(raw []byte) (entries int) {
	quoted := false
	for i := 0; i < len(raw); i++ {
		switch {
		case quoted && raw[i] == '\\':
			i++
		case raw[i] == '"':
			quoted = !quoted
		case !quoted && raw[i] == ',':
			entries++
		}
	}
	return entries
}

func errTooLarge(name string) error {
	return fmt.Errorf("%s is larger than %d MiB, the limit for an index, manifest or config", name, maxDocumentSize>>20)
}

// sections is a blobStore of byte ranges.
type sections map[digest.Digest]*io.SectionReader

func (s sections) Size(_ context.Context, blob digest.Digest) (int64, error) {
	if s[blob] == nil {
		return 0, fmt.Errorf("blob %s: %w", blob, fs.ErrNotExist)
	}
	return s[blob].Size(), nil
}

func (s sections) Open(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
	size, err := s.Size(ctx, blob.Digest)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(io.NewSectionReader(s[blob.Digest], 0, size)), nil
}
