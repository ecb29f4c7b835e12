package kubetest

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
)

// Registry is go-containerregistry's registry, on loopback with plain HTTP.
type Registry struct {
	// Host is HOST:PORT, both for the test and for the kubelets.
	Host string

	server *httptest.Server

	mu     sync.Mutex
	writes []string
	refuse func(*http.Request) bool
}

func startRegistry(tb testing.TB) *Registry {
	tb.Helper()
	r := &Registry{}
	handler := registry.New(registry.Logger(silentLog()))
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		refuse := r.record(request)
		if refuse != nil && refuse(request) {
			const body = `{"errors": [{"code": "DENIED", "message": "the test refuses this request"}]}`
			http.Error(w, body, http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, request)
	}))
	tb.Cleanup(r.server.Close)
	r.Host = r.server.Listener.Addr().String()
	return r
}

func (r *Registry) record(request *http.Request) (refuse func(*http.Request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		r.writes = append(r.writes, request.Method+" "+request.URL.RequestURI())
	}
	return r.refuse
}

// Refuse makes the registry deny the requests for which the function returns true. Nil ends that.
func (r *Registry) Refuse(refuse func(*http.Request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refuse = refuse
}

// TakeWrites returns the method and URI of each request that could write, since it was last called.
func (r *Registry) TakeWrites() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.writes
	r.writes = nil
	return taken
}

// pull downloads a whole image. It never contacts another registry.
func (r *Registry) pull(ctx context.Context, image string) (container, error) {
	reference, err := name.ParseReference(image)
	if err != nil {
		return container{}, err
	}
	if reference.Context().RegistryStr() != r.Host {
		return container{}, fmt.Errorf("failed to resolve reference %q: not found", image)
	}
	pulled, err := remote.Image(reference, remote.WithContext(ctx), remote.WithTransport(r.server.Client().Transport))
	if err != nil {
		return container{}, err
	}
	output, err := unpack(pulled)
	if err != nil {
		return container{}, fmt.Errorf("failed to pull and unpack image %q: %w", image, err)
	}
	manifestDigest, err := pulled.Digest()
	return container{imageID: reference.Context().Digest(manifestDigest.String()).Name(), output: output}, err
}

// unpack checks each layer against its diff ID, and returns the output file of the top one.
// The package remote checks the digests of the blobs.
func unpack(image v1.Image) (output string, _ error) {
	config, err := image.ConfigFile()
	if err != nil {
		return "", err
	}
	layers, err := image.Layers()
	if err != nil {
		return "", err
	}
	if len(layers) != len(config.RootFS.DiffIDs) {
		return "", fmt.Errorf("the manifest has %d layers, and the config %d", len(layers), len(config.RootFS.DiffIDs))
	}
	for position, layer := range layers {
		output, err = unpackLayer(layer, config.RootFS.DiffIDs[position])
		if err != nil {
			return "", err
		}
	}
	return output, nil
}

func unpackLayer(layer v1.Layer, diffID v1.Hash) (output string, _ error) {
	stream, err := layer.Uncompressed()
	if err != nil {
		return "", err
	}
	defer stream.Close()
	data, err := io.ReadAll(stream)
	if err != nil {
		return "", err
	}
	if actual := digest.FromBytes(data); actual.String() != diffID.String() {
		return "", fmt.Errorf("wrong diff id %q calculated on extraction, expected %q", actual, diffID)
	}
	files := tar.NewReader(bytes.NewReader(data))
	if _, err := files.Next(); err != nil {
		return "", err
	}
	content, err := io.ReadAll(files)
	return string(content), err
}
