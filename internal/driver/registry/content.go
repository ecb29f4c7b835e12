package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const maxManifestSize = 4 << 20

var manifestTypes = strings.Join([]string{
	ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageManifest,
	"application/vnd.docker.distribution.manifest.list.v2+json", "application/vnd.docker.distribution.manifest.v2+json",
}, ", ")

func (r *Repository) get(ctx context.Context, method, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.address(path), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", manifestTypes+", */*")
	return r.do(request, http.StatusOK)
}

// Manifest reads a manifest or index by tag or digest. Callers hash it themselves,
// since not every registry sends Docker-Content-Digest.
func (r *Repository) Manifest(ctx context.Context, reference string) (manifest []byte, err error) {
	err = r.retry(ctx, func() error {
		response, err := r.get(ctx, http.MethodGet, "manifests/"+reference)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		manifest, err = io.ReadAll(io.LimitReader(response.Body, maxManifestSize+1))
		return err
	})
	if len(manifest) > maxManifestSize {
		return nil, fmt.Errorf("the manifest of %s is larger than %d MiB, the limit for one", r.name, maxManifestSize>>20)
	}
	return manifest, r.failure("read a manifest of", err)
}

// Size returns a blob's length, or fs.ErrNotExist.
func (r *Repository) Size(ctx context.Context, blob digest.Digest) (size int64, err error) {
	err = r.retry(ctx, func() error {
		response, err := r.get(ctx, http.MethodHead, "blobs/"+blob.String())
		if err != nil {
			return err
		}
		size = response.ContentLength
		return response.Body.Close()
	})
	return size, r.failure("ask for a blob of", err)
}

// Has is Size with absence as an answer.
func (r *Repository) Has(ctx context.Context, blob digest.Digest) (size int64, has bool, err error) {
	if size, err = r.Size(ctx, blob); errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	}
	return size, err == nil, err
}

// Open streams a blob, and goes on from where it was if the connection breaks.
func (r *Repository) Open(ctx context.Context, blob digest.Digest) (io.ReadCloser, error) {
	stream := &download{open: func(offset int64) (io.ReadCloser, error) { return r.openAt(ctx, blob, offset) }, repository: r}
	var err error
	stream.ReadCloser, err = stream.open(0)
	return stream, r.failure("read a blob of", err)
}

func (r *Repository) openAt(ctx context.Context, blob digest.Digest, offset int64) (body io.ReadCloser, err error) {
	err = r.retry(ctx, func() error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.address("blobs/"+blob.String()), nil)
		if err != nil {
			return err
		}
		if offset > 0 {
			request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
		}
		response, err := r.do(request, http.StatusOK, http.StatusPartialContent) //nolint:bodyclose // It is returned.
		if err != nil {
			return err
		}
		if body = response.Body; response.StatusCode == http.StatusOK {
			if _, err = io.CopyN(io.Discard, body, offset); err != nil {
				_ = body.Close()
			}
		}
		return err
	})
	return body, err
}

type download struct {
	io.ReadCloser
	repository *Repository
	open       func(offset int64) (io.ReadCloser, error)
	offset     int64
	resumed    int
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	d.offset += int64(n)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	if d.resumed++; d.resumed < attempts && transient(err, 1) {
		var rest io.ReadCloser
		if rest, err = d.open(d.offset); err == nil {
			_ = d.Close()
			d.ReadCloser = rest
		}
	}
	return n, d.repository.failure("read a blob of", err)
}

// Upload sends a blob as it is. open is called anew for each attempt.
func (r *Repository) Upload(ctx context.Context, blob ocispec.Descriptor, open func() (io.ReadCloser, error)) error {
	return r.failure("push a blob to", r.retry(ctx, func() error {
		start, err := http.NewRequestWithContext(ctx, http.MethodPost, r.address("blobs/uploads/"), nil)
		if err != nil {
			return err
		}
		started, err := r.do(start, http.StatusAccepted)
		if err != nil {
			return err
		}
		_ = started.Body.Close()
		location, err := started.Location()
		if err != nil {
			return err
		}
		query := location.Query()
		query.Set("digest", blob.Digest.String())
		location.RawQuery = query.Encode()
		return r.put(ctx, location.String(), "application/octet-stream", blob.Size, open)
	}))
}

// PutManifest stores a manifest's exact bytes under a tag or digest.
func (r *Repository) PutManifest(ctx context.Context, reference, mediaType string, manifest []byte) error {
	return r.failure("push a manifest to", r.retry(ctx, func() error {
		return r.put(ctx, r.address("manifests/"+reference), mediaType, int64(len(manifest)), Bytes(manifest))
	}))
}

// Bytes opens data that is at hand.
func Bytes(data []byte) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

func (r *Repository) put(ctx context.Context, address, mediaType string, size int64, open func() (io.ReadCloser, error)) error {
	body, err := open()
	if err != nil {
		return err
	}
	defer body.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, address, body)
	if err != nil {
		return err
	}
	request.ContentLength, request.GetBody = size, open
	request.Header.Set("Content-Type", mediaType)
	response, err := r.do(request, http.StatusCreated, http.StatusOK, http.StatusAccepted)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
