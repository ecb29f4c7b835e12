//go:build unix

package patchbuild

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/testkit/imagetest"
)

// fakeEngine is a Docker with the classic store. It holds the builds of one name.
type fakeEngine struct {
	mu     sync.Mutex
	blobs  map[digest.Digest][]byte // Configs and layers. An image's ID is the digest of its config.
	tagged digest.Digest            // The image that has the name.
}

const imageName = "app:dev"

func startFakeEngine(t *testing.T) *fakeEngine {
	t.Helper()
	e := &fakeEngine{blobs: map[digest.Digest][]byte{}}
	server := httptest.NewServer(e)
	t.Cleanup(server.Close)
	t.Setenv("DOCKER_HOST", "tcp://"+server.Listener.Addr().String())
	t.Setenv("DEVLOAD_ENGINE", "docker")
	return e
}

// add stores an image, and gives it the name.
func (e *fakeEngine) add(config []byte, layers ...[]byte) digest.Digest {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, blob := range append(layers, config) {
		e.blobs[digest.FromBytes(blob)] = blob
	}
	e.tagged = digest.FromBytes(config)
	return e.tagged
}

func (e *fakeEngine) remove(id digest.Digest) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.blobs, id)
}

// find returns an empty ID for an image that the engine lacks.
func (e *fakeEngine) find(reference string) (id digest.Digest, config ocispec.Image) {
	e.mu.Lock()
	defer e.mu.Unlock()
	id = digest.Digest(reference)
	if strings.HasSuffix(reference, imageName) {
		id = e.tagged
	}
	if json.Unmarshal(e.blobs[id], &config) != nil {
		return "", config
	}
	return id, config
}

func (e *fakeEngine) blob(id digest.Digest) []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.blobs[id]
}

func (e *fakeEngine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, reference, _ := strings.Cut(path.Dir(r.URL.Path), "/images/")
	id, config := e.find(reference + r.URL.Query().Get("names"))
	switch action := path.Base(r.URL.Path); {
	case action == "_ping":
	case action == "load":
		e.load(r.Body)
	case id == "":
		http.NotFound(w, r)
	case action == "json":
		fmt.Fprintf(w, `{"Id": %q, "Os": "linux", "Architecture": "amd64", "RepoTags": [%q],
			"GraphDriver": {"Name": "overlay2"}, "RootFS": {"Layers": %s}}`,
			id, imageName, imagetest.JSON(config.RootFS.DiffIDs))
	case action == "tag":
		e.add(e.blob(id))
	case action == "get":
		_, _ = w.Write(e.save(id, config))
	}
}

type savedImage struct {
	Config string
	Layers []string
}

func (e *fakeEngine) save(id digest.Digest, config ocispec.Image) []byte {
	saved := savedImage{Config: id.Encoded() + ".json"}
	files := imagetest.Files{saved.Config: e.blob(id)}
	for _, layer := range config.RootFS.DiffIDs {
		name := layer.Encoded() + "/layer.tar"
		files[name], saved.Layers = e.blob(layer), append(saved.Layers, name)
	}
	files["manifest.json"] = imagetest.JSON([]savedImage{saved})
	return files.Tar()
}

func (e *fakeEngine) load(body io.Reader) {
	files := map[string][]byte{}
	var blobs [][]byte
	for header, content := range entriesOf(body) {
		files[header.Name], blobs = content, append(blobs, content)
	}
	var images []savedImage
	if json.Unmarshal(files["manifest.json"], &images) == nil {
		e.add(files[images[0].Config], blobs...)
	}
}

func entriesOf(stream io.Reader) func(yield func(*tar.Header, []byte) bool) {
	return func(yield func(*tar.Header, []byte) bool) {
		archive := tar.NewReader(stream)
		for header, err := archive.Next(); err == nil; header, err = archive.Next() {
			content, _ := io.ReadAll(archive)
			if !yield(header, content) {
				return
			}
		}
	}
}

// describeLayer gives each entry as NAME:MODE, then @OWNER unless that is root, and then =CONTENT or ->TARGET.
func describeLayer(layer []byte) string {
	var words []string
	for header, content := range entriesOf(bytes.NewReader(layer)) {
		word := fmt.Sprintf("%s:%o", header.Name, header.Mode)
		if header.Uid != 0 || header.Gid != 0 {
			word += fmt.Sprintf("@%d.%d", header.Uid, header.Gid)
		}
		if len(content) > 0 {
			word += "=" + string(content)
		}
		if header.Linkname != "" {
			word += "->" + header.Linkname
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}
