//go:build linux

package image

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
)

const (
	remoteLayerSize = 100_000
	roomyCache      = 1 << 30
	// blobsOfRemoteImage are a config and two layers.
	blobsOfRemoteImage = 3
)

// upstream is go-containerregistry's registry. The test has an empty cache of its own.
type upstream struct {
	*httptest.Server
	t        *testing.T
	cache    string
	requests atomic.Int32
	blobGets atomic.Int32
	// intercept, if set, answers in the registry's place when it returns true.
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func startUpstream(t *testing.T) *upstream {
	t.Helper()
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("DOCKER_HOST", "unix://"+t.TempDir()+"/no.sock")
	u := &upstream{t: t, cache: filepath.Join(os.Getenv("XDG_CACHE_HOME"), "devload/pulled-v1/blobs/sha256")}
	genuine := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	u.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		u.requests.Add(1)
		if isBlobGet(request) && request.Header.Get("Range") == "" {
			u.blobGets.Add(1)
		}
		if intercept := u.intercept.Load(); intercept == nil || !(*intercept)(w, request) {
			genuine.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(u.Close)
	return u
}

func isBlobGet(request *http.Request) bool {
	return request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/blobs/")
}

func (u *upstream) answerWith(intercept func(http.ResponseWriter, *http.Request) bool) {
	u.intercept.Store(&intercept)
}

func (u *upstream) must(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

type published struct {
	name     string
	id       digest.Digest
	manifest *v1.Manifest
}

// publish gives a tag a new image.
func (u *upstream) publish(tag string) published {
	u.t.Helper()
	made, err := random.Image(remoteLayerSize, 2)
	u.must(err)
	config, err := made.ConfigFile()
	u.must(err)
	config.OS, config.Architecture = "linux", "amd64"
	made, err = mutate.ConfigFile(made, config)
	u.must(err)
	reference, err := name.ParseReference(u.Listener.Addr().String() + "/" + tag)
	u.must(err)
	u.must(remote.Write(reference, made))
	manifest, err := made.Manifest()
	u.must(err)
	return published{reference.Name(), digest.Digest(manifest.Config.Digest.String()), manifest}
}

type fetched struct {
	id       digest.Digest
	warnings string
	err      error
}

// fetchWhole reads an image as a load into empty nodes does.
func fetchWhole(ctx context.Context, image string, options Options) fetched {
	return fetchSource(ctx, InRegistry(image), options)
}

func fetchSource(ctx context.Context, source Source, options Options) (result fetched) {
	ctx = event.Listen(ctx, func(news event.Event) {
		if news.Kind == event.Warning {
			result.warnings += news.Text + "\n"
		}
	})
	options.Platforms = func() []ocispec.Platform { return []ocispec.Platform{{OS: "linux", Architecture: "amd64"}} }
	set, err := Open(ctx, options, source)
	if err != nil {
		result.err = err
		return result
	}
	defer set.Close()
	filled := set.FillCache(ctx)
	result.id = set.Images[0].ID()
	content, err := set.Images[0].Variants[0].FetchAll(ctx)
	for position := 0; err == nil && position < len(content.Layers); position++ {
		err = content.Copy(ctx, io.Discard, position)
	}
	result.err = cmp.Or(err, filled())
	return result
}

func (u *upstream) online(image published) fetched {
	return fetchWhole(u.t.Context(), image.name, Options{CacheSize: roomyCache})
}

func (u *upstream) thirdParty(image published) fetched {
	return fetchSource(u.t.Context(), ThirdParty(image.name), Options{CacheSize: roomyCache})
}

func (u *upstream) offline(image published) fetched {
	return fetchWhole(u.t.Context(), image.name, Options{CacheSize: roomyCache, Offline: true})
}

// wantImage checks the image and its warning. If warning is empty, there must be no warnings.
func (u *upstream) wantImage(got fetched, image published, warning string) {
	u.t.Helper()
	hasWarning := strings.Contains(got.warnings, warning) && (warning == "") == (got.warnings == "")
	if got.err != nil || got.id != image.id || !hasWarning {
		u.t.Errorf("got %+v, want %s with the warning %q", got, image.id, warning)
	}
}

func (u *upstream) wantFailure(got fetched, code problem.Code, text string) {
	u.t.Helper()
	if problem.CodeOf(got.err) != code || !strings.Contains(fmt.Sprint(got.err), text) {
		u.t.Errorf("got %+v, want %s with %q", got, code, text)
	}
}

func (u *upstream) wantBlobGets(want int32) {
	u.t.Helper()
	if got := u.blobGets.Swap(0); got != want {
		u.t.Errorf("%d blobs were fetched, want %d", got, want)
	}
}

func (u *upstream) cacheSize() (size int64) {
	files, _ := os.ReadDir(u.cache)
	for _, file := range files {
		info, err := file.Info()
		u.must(err)
		size += info.Size()
	}
	return size
}
