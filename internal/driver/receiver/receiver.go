// Package receiver is a short-lived registry on loopback that takes one push
// from an engine. It claims to have every blob that it was not told to want.
package receiver

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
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
	// The engine asks about a small layer only at an address that it has pushed it
	// to, and remembers few addresses for a layer. So the same few ports are tried first.
	firstPort, ports = 29170, 8
	maxManifestSize  = 4 << 20
)

// Receiver takes a push. It serves nothing back.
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
		wanted:  map[digest.Digest]bool{}, uploads: map[string]*upload{}, blobs: map[digest.Digest]*upload{},
	}
	const base = "/v2/" + repository
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v2/{$}", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("HEAD "+base+"/blobs/{digest}", r.hasBlob)
	routes.HandleFunc("POST "+base+"/blobs/uploads/{$}", r.startUpload)
	routes.HandleFunc("PATCH "+base+"/blobs/uploads/{id}", r.continueUpload)
	routes.HandleFunc("PUT "+base+"/blobs/uploads/{id}", r.continueUpload)
	routes.HandleFunc("PUT "+base+"/manifests/{tag}", r.putManifest)
	r.server = &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
	r.served.Go(func() { _ = r.server.Serve(listener) })
	return r, nil
}

func listen(ctx context.Context) (net.Listener, error) {
	var config net.ListenConfig
	for port := firstPort; port < firstPort+ports; port++ {
		if listener, err := config.Listen(ctx, "tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			return listener, nil
		}
	}
	return config.Listen(ctx, "tcp", "127.0.0.1:0")
}

// Name is what to push. It is the same on each run, so a tag that a killed run left is cleared by the next.
func (r *Receiver) Name() string { return r.address + "/" + repository + ":latest" }

// Want makes the next push bring these blobs.
func (r *Receiver) Want(blobs ...digest.Digest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, blob := range blobs {
		r.wanted[blob] = true
	}
}

// Manifest is that of the last push.
func (r *Receiver) Manifest() (manifest ocispec.Manifest, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.manifest == nil {
		return manifest, errors.New("no manifest was pushed")
	}
	err = json.Unmarshal(r.manifest, &manifest)
	return manifest, err
}

// Blobs are those uploaded so far, under the digests that the sender stated. They last until Close.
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

func (r *Receiver) hasBlob(w http.ResponseWriter, request *http.Request) {
	blob := digest.Digest(request.PathValue("digest"))
	r.mu.Lock()
	defer r.mu.Unlock()
	var size int64
	if received := r.blobs[blob]; received != nil {
		size = received.file.Reader().Size()
	} else if r.wanted[blob] {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	w.Header().Set("Docker-Content-Digest", blob.String())
}

func (r *Receiver) startUpload(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if mount := request.URL.Query().Get("mount"); mount != "" && !r.wanted[digest.Digest(mount)] {
		w.Header().Set("Docker-Content-Digest", mount)
		w.WriteHeader(http.StatusCreated)
		return
	}
	file, err := spool.New()
	if err != nil {
		refuse(w, err)
		return
	}
	id := rand.Text()
	r.uploads[id] = &upload{file: file}
	accept(w, id, 0)
}

func (r *Receiver) continueUpload(w http.ResponseWriter, request *http.Request) {
	id := request.PathValue("id")
	r.mu.Lock()
	open := r.uploads[id]
	r.mu.Unlock()
	if open == nil {
		http.NotFound(w, request)
		return
	}
	open.mu.Lock()
	defer open.mu.Unlock()
	if _, err := io.Copy(open.file, request.Body); err != nil {
		refuse(w, err)
		return
	}
	if request.Method == http.MethodPatch {
		accept(w, id, open.file.Reader().Size())
		return
	}
	blob := request.URL.Query().Get("digest")
	r.mu.Lock()
	defer r.mu.Unlock()
	r.blobs[digest.Digest(blob)] = open
	w.Header().Set("Docker-Content-Digest", blob)
	w.WriteHeader(http.StatusCreated)
}

func (r *Receiver) putManifest(w http.ResponseWriter, request *http.Request) {
	manifest, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxManifestSize))
	if err != nil {
		refuse(w, err)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.manifest = manifest
	w.Header().Set("Docker-Content-Digest", digest.FromBytes(manifest).String())
	w.WriteHeader(http.StatusCreated)
}

func accept(w http.ResponseWriter, id string, size int64) {
	w.Header().Set("Location", "/v2/"+repository+"/blobs/uploads/"+id)
	w.Header().Set("Docker-Upload-UUID", id)
	w.Header().Set("Range", fmt.Sprintf("0-%d", max(size-1, 0)))
	w.WriteHeader(http.StatusAccepted)
}

// refuse uses a status after which an engine does not try again.
func refuse(w http.ResponseWriter, err error) { http.Error(w, err.Error(), http.StatusForbidden) }
