package registry

// Reads are plain requests over the library's login, since docs/registry.md promises to retry a broken connection
// and neither library resumes a download. Their readers have more gaps:
//   - go-containerregistry reads a manifest of up to 100 MiB, while docs/guarantees.md sets a limit of 4 MiB. It also
//     refuses a redirect to a private address, which is how a registry serves blobs from a local object store.
//   - oras-go refuses a manifest of unknown length. It also takes any answer with the status 200 as confirming a
//     digest, so a login page would make a private image count as public.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// MaxManifestSize is the limit that registries have for a manifest or an index.
const MaxManifestSize = 4 << 20

var acceptedTypes = strings.Join([]string{
	ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageManifest,
	string(types.DockerManifestList), string(types.DockerManifestSchema2), "*/*",
}, ", ")

// request asks for a path in the repository, and for a range of bytes unless that is empty.
// The caller must close the response.
func (r *Repository) request(ctx context.Context, method, path, byteRange string) (*http.Response, error) {
	address := fmt.Sprintf("%s://%s/v2/%s/%s", r.name.Scheme(), r.name.RegistryStr(), r.name.RepositoryStr(), path)
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", acceptedTypes)
	if byteRange != "" {
		request.Header.Set("Range", "bytes="+byteRange)
	}
	client := http.Client{Transport: r.loggedIn}
	response, err := client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	if err := transport.CheckError(response, http.StatusOK, http.StatusPartialContent); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}

// Manifest reads a manifest or index by tag or digest. Callers hash it themselves,
// since not every registry sends Docker-Content-Digest.
func (r *Repository) Manifest(ctx context.Context, reference string) (manifest []byte, err error) {
	err = r.retry(ctx, func() error {
		response, err := r.request(ctx, http.MethodGet, "manifests/"+reference, "")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		manifest, err = io.ReadAll(io.LimitReader(response.Body, MaxManifestSize+1))
		return err
	})
	if len(manifest) > MaxManifestSize {
		return nil, fmt.Errorf("the manifest of %s is larger than %d MiB, the limit for one",
			r.name, MaxManifestSize>>20)
	}
	return manifest, r.failure("read a manifest of", err)
}

// DigestOf returns the digest of the manifest with this tag or digest. It does not count against a rate limit.
// The digest is empty if the registry does not report one, or cannot handle a HEAD request.
func (r *Repository) DigestOf(ctx context.Context, reference string) (found digest.Digest, err error) {
	err = r.retry(ctx, func() error {
		response, err := r.request(ctx, http.MethodHead, "manifests/"+reference, "")
		if mayNotSupportHead(err) {
			return nil
		}
		if err != nil {
			return err
		}
		found, _ = digest.Parse(response.Header.Get("Docker-Content-Digest"))
		return response.Body.Close()
	})
	if found.Validate() != nil {
		found = ""
	}
	return found, r.failure("ask for a manifest of", err)
}

func mayNotSupportHead(err error) bool {
	refusal, refused := errors.AsType[*transport.Error](err)
	unsupported := []int{http.StatusMethodNotAllowed, http.StatusInternalServerError, http.StatusNotImplemented}
	return refused && slices.Contains(unsupported, refusal.StatusCode)
}

// Size returns a blob's length, or fs.ErrNotExist. The length is -1 if the registry does not report it.
func (r *Repository) Size(ctx context.Context, blob digest.Digest) (size int64, err error) {
	err = r.retry(ctx, func() error {
		response, err := r.request(ctx, http.MethodHead, "blobs/"+blob.String(), "")
		if err != nil {
			return err
		}
		size = response.ContentLength
		return response.Body.Close()
	})
	return size, r.failure("ask for a blob of", err)
}

// Has is like Size, but a missing blob is not an error.
func (r *Repository) Has(ctx context.Context, blob digest.Digest) (size int64, has bool, err error) {
	size, err = r.Size(ctx, blob)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	}
	return size, err == nil, err
}

// Serves reports whether the registry hands out a blob that begins with these bytes. It tries once.
func (r *Repository) Serves(ctx context.Context, blob digest.Digest, start []byte) bool {
	response, err := r.request(ctx, http.MethodGet, "blobs/"+blob.String(), fmt.Sprintf("0-%d", max(0, len(start)-1)))
	if err != nil {
		return false
	}
	defer response.Body.Close()
	served, err := io.ReadAll(io.LimitReader(response.Body, int64(len(start))))
	return err == nil && bytes.Equal(served, start)
}

// Open streams a blob, and resumes the download if the connection breaks.
func (r *Repository) Open(ctx context.Context, blob digest.Digest) (io.ReadCloser, error) {
	openAt := func(offset int64) (io.ReadCloser, error) { return r.openAt(ctx, blob, offset) }
	body, err := openAt(0)
	if err != nil {
		return nil, r.failure("read a blob of", err)
	}
	return &download{ReadCloser: body, repository: r, openAt: openAt}, nil
}

func (r *Repository) openAt(ctx context.Context, blob digest.Digest, offset int64) (body io.ReadCloser, err error) {
	path, rest := "blobs/"+blob.String(), ""
	if offset > 0 {
		rest = fmt.Sprintf("%d-", offset)
	}
	err = r.retry(ctx, func() error {
		response, err := r.request(ctx, http.MethodGet, path, rest) //nolint:bodyclose // It is returned.
		if err != nil {
			return err
		}
		body = response.Body
		if response.StatusCode == http.StatusPartialContent {
			return nil
		}
		// A registry that ignores Range sends the blob from its start.
		_, err = io.CopyN(io.Discard, body, offset)
		if err != nil {
			_ = body.Close()
		}
		return err
	})
	return body, err
}

// download is a blob's body. When the connection breaks, it requests the rest of the blob.
type download struct {
	io.ReadCloser
	repository *Repository
	openAt     func(offset int64) (io.ReadCloser, error)
	offset     int64
	breaks     int
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	d.offset += int64(n)
	if err == nil || errors.Is(err, io.EOF) {
		return n, err
	}
	d.breaks++
	if d.breaks < attempts && isTransient(err, 1) {
		err = d.resume()
	}
	return n, d.repository.failure("read a blob of", err)
}

func (d *download) resume() error {
	rest, err := d.openAt(d.offset)
	if err != nil {
		return err
	}
	_ = d.Close() // Its connection is broken already.
	d.ReadCloser = rest
	return nil
}
