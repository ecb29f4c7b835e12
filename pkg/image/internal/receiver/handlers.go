package receiver

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/spool"
)

// routes are the part of the OCI distribution API that a push uses.
func (r *Receiver) routes() http.Handler {
	const base = "/v2/" + repository
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v2/{$}", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("HEAD "+base+"/blobs/{digest}", r.hasBlob)
	routes.HandleFunc("POST "+base+"/blobs/uploads/{$}", r.startUpload)
	routes.HandleFunc("PATCH "+base+"/blobs/uploads/{id}", r.continueUpload)
	routes.HandleFunc("PUT "+base+"/blobs/uploads/{id}", r.continueUpload)
	routes.HandleFunc("PUT "+base+"/manifests/{tag}", r.putManifest)
	return routes
}

// hasBlob claims to have every blob, except those that are wanted and have not arrived yet.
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
