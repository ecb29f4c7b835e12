// Package receiver is a short-lived registry on loopback that takes one push from an engine.
//
// It is a way to get single layers out of an engine that can otherwise only export whole images. It claims to have
// every blob that it was not told to want, so the engine uploads only the wanted ones.
package receiver

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/spool"
)

const (
	repository = "devload/transfer"
	// The engine asks whether a registry has a small layer only if it has pushed the layer to that address before.
	// It remembers only a few addresses for each layer, so the same few ports are tried first on every run.
	firstPort       = 29170
	portCount       = 8
	maxManifestSize = 4 << 20
)

// Receiver accepts a push. Nothing can be pulled from it.
type Receiver struct {
	server  *http.Server
	address string
	served  sync.WaitGroup

	mu       sync.Mutex
	wanted   map[digest.Digest]bool
	uploads  map[string]*upload
	blobs    map[digest.Digest]*upload
	manifest []byte
}

type upload struct {
	mu   sync.Mutex
	file *spool.File
}

// Listen starts a Receiver.
func Listen(ctx context.Context) (*Receiver, error) {
	listener, err := listen(ctx)
	if err != nil {
		return nil, err
	}
	r := &Receiver{
		address: listener.Addr().String(),
		wanted:  map[digest.Digest]bool{},
		uploads: map[string]*upload{},
		blobs:   map[digest.Digest]*upload{},
	}
	r.server = &http.Server{Handler: r.routes(), ReadHeaderTimeout: time.Minute}
	r.served.Go(func() { _ = r.server.Serve(listener) })
	return r, nil
}

func listen(ctx context.Context) (net.Listener, error) {
	var config net.ListenConfig
	for port := firstPort; port < firstPort+portCount; port++ {
		if listener, err := config.Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			return listener, nil
		}
	}
	return config.Listen(ctx, "tcp", "127.0.0.1:0")
}

// Name returns the image name to push to. It is the same on each run, so a later run clears a tag that a killed run
// left behind.
func (r *Receiver) Name() string { return r.address + "/" + repository + ":latest" }

// Want makes the next push bring these blobs.
func (r *Receiver) Want(blobs ...digest.Digest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, blob := range blobs {
		r.wanted[blob] = true
	}
}

// Manifest returns the manifest of the last push.
func (r *Receiver) Manifest() (manifest ocispec.Manifest, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.manifest == nil {
		return manifest, errors.New("no manifest was pushed")
	}
	err = json.Unmarshal(r.manifest, &manifest)
	return manifest, err
}

// Blobs returns the blobs uploaded so far, under the digests that the sender stated. They last until Close.
func (r *Receiver) Blobs() map[digest.Digest]*io.SectionReader {
	r.mu.Lock()
	defer r.mu.Unlock()
	blobs := map[digest.Digest]*io.SectionReader{}
	for blob, received := range r.blobs {
		blobs[blob] = received.file.Reader()
	}
	return blobs
}

// Stop frees the port.
func (r *Receiver) Stop() {
	_ = r.server.Close()
	r.served.Wait()
}

// Close frees the port and the blobs.
func (r *Receiver) Close() error {
	r.Stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	var err error
	for _, each := range r.uploads {
		err = errors.Join(err, each.file.Close())
	}
	return err
}
