//go:build linux

package image

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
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
	u := &upstream{t: t, cache: filepath.Join(os.Getenv("XDG_CACHE_HOME"), "devload/pulled-v1/blobs/sha256")}
	genuine := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	u.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		u.requests.Add(1)
		if isBlobGet(request) {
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
func fetchWhole(ctx context.Context, image string, options Options) (result fetched) {
	var mu sync.Mutex
	options.OnWarning = func(message string) {
		mu.Lock()
		defer mu.Unlock()
		result.warnings += message + "\n"
	}
	options.FillCache = true
	options.Platforms = func() []ocispec.Platform { return []ocispec.Platform{{OS: "linux", Architecture: "amd64"}} }
	set, err := Open(ctx, options, InRegistry(image))
	if err != nil {
		result.err = err
		return result
	}
	defer set.Close()
	result.id = set.Images[0].ID()
	content, err := set.Images[0].Variants[0].FetchAll(ctx)
	for position := 0; err == nil && position < len(content.Layers); position++ {
		err = content.Copy(ctx, io.Discard, position)
	}
	result.err = err
	return result
}

func (u *upstream) online(image published) fetched {
	return fetchWhole(u.t.Context(), image.name, Options{CacheSize: roomyCache})
}

func (u *upstream) offline(image published) fetched {
	return fetchWhole(u.t.Context(), image.name, Options{CacheSize: roomyCache, Offline: true})
}

// wantImage takes no warning to mean that there must be none.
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

func TestTagIsAskedEachTimeAndNoBlobTwice(t *testing.T) {
	u := startUpstream(t)
	first := u.publish("db:1")
	u.wantFailure(u.offline(first), problem.ImageNotFound, "is not in the cache")
	u.wantImage(u.online(first), first, "")
	u.wantImage(u.online(first), first, "")
	u.wantBlobGets(blobsOfRemoteImage)

	moved := u.publish("db:1")
	u.requests.Store(0)
	u.wantImage(u.offline(first), first, "")
	if u.requests.Load() > 0 {
		t.Error("the registry was asked offline")
	}
	u.wantImage(u.online(first), moved, "")
	u.wantImage(u.offline(first), moved, "")
}

func TestLastAnswerServesOnlyWhenTheRegistryGivesNone(t *testing.T) {
	u := startUpstream(t)
	image := u.publish("db:1")
	u.wantImage(u.online(image), image, "")
	refusals := map[int]problem.Code{http.StatusNotFound: problem.ImageNotFound, http.StatusForbidden: problem.RegistryAuth}
	for status, code := range refusals {
		u.answerWith(func(w http.ResponseWriter, request *http.Request) bool {
			isManifest := strings.Contains(request.URL.Path, "/manifests/")
			if isManifest {
				w.WriteHeader(status)
			}
			return isManifest
		})
		u.wantFailure(u.online(image), code, "")
	}
	u.answerWith(func(_ http.ResponseWriter, request *http.Request) bool {
		<-request.Context().Done()
		return true
	})
	u.wantImage(u.online(image), image, "gave no answer")
	u.Close()
	u.wantImage(u.online(image), image, "may be outdated")
}

func TestSlowRegistryIsWaitedFor(t *testing.T) {
	u := startUpstream(t)
	first := u.publish("db:1")
	u.wantImage(u.online(first), first, "")
	moved := u.publish("db:1")
	u.answerWith(func(w http.ResponseWriter, request *http.Request) bool {
		isManifest := strings.Contains(request.URL.Path, "/manifests/")
		if isManifest {
			u.intercept.Store(nil)
			w.Header().Set("Retry-After", "6")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return isManifest
	})
	u.wantImage(u.online(moved), moved, "")
}

func TestTagMovesOnlyWithItsLayers(t *testing.T) {
	u := startUpstream(t)
	first := u.publish("db:1")
	u.wantImage(u.online(first), first, "")
	moved := u.publish("db:1")
	withNoCluster := Options{CacheSize: roomyCache, FillCache: true, Platforms: func() []ocispec.Platform { return nil }}
	set, err := Open(t.Context(), withNoCluster, InRegistry(moved.name))
	u.must(err)
	defer set.Close()
	u.wantImage(u.offline(first), first, "")

	// A build reads its base in this way.
	content, err := set.Images[0].Variants[0].FetchAll(t.Context())
	u.must(err)
	for position := range content.Layers {
		u.must(content.Copy(t.Context(), io.Discard, position))
	}
	u.wantImage(u.offline(first), moved, "")
}

func TestTagKeepsItsLastWholeImageWhenAFetchFails(t *testing.T) {
	u := startUpstream(t)
	first := u.publish("db:1")
	u.wantImage(u.online(first), first, "")
	moved := u.publish("db:1")
	u.answerWith(func(w http.ResponseWriter, request *http.Request) bool {
		isTopLayer := isBlobGet(request) && strings.HasSuffix(request.URL.Path, moved.manifest.Layers[1].Digest.Hex)
		if isTopLayer {
			_, _ = w.Write(make([]byte, moved.manifest.Layers[1].Size))
		}
		return isTopLayer
	})
	u.wantFailure(u.online(moved), problem.BadArchive, "do not match its digest")
	u.wantImage(u.offline(first), first, "")
}

func TestDamagedEntryIsNeverUsed(t *testing.T) {
	damages := map[string]func([]byte) []byte{
		"a bit": func(data []byte) []byte { return append(bytes.Clone(data[:len(data)-1]), data[len(data)-1]^1) },
		"cut":   func(data []byte) []byte { return data[:len(data)/2] },
		"grown": func(data []byte) []byte { return append(bytes.Clone(data), '\n') },
	}
	for kind, damage := range damages {
		t.Run(kind, func(t *testing.T) {
			u := startUpstream(t)
			image := u.publish("db:1")
			u.wantImage(u.online(image), image, "")
			blobs, _ := filepath.Glob(u.cache + "/" + strings.Repeat("?", digest.SHA256.Size()*2))
			if len(blobs) != blobsOfRemoteImage+1 {
				t.Fatalf("the cache has %q, want the blobs and the manifest", blobs)
			}
			for _, path := range blobs {
				data, err := os.ReadFile(path)
				u.must(err)
				u.must(os.WriteFile(path, damage(data), 0o600))
				u.wantFailure(u.offline(image), problem.BadArchive, "damaged")
				u.wantImage(u.online(image), image, "is fetched again")
				u.wantImage(u.offline(image), image, "")
			}
		})
	}
}

func TestRunsSideBySideFetchEachBlobOnce(t *testing.T) {
	u := startUpstream(t)
	image := u.publish("db:1")
	var runs sync.WaitGroup
	for range 8 {
		runs.Go(func() { u.wantImage(u.online(image), image, "") })
	}
	runs.Wait()
	u.wantBlobGets(blobsOfRemoteImage)
}

func TestKilledFetchHoldsUpNoOther(t *testing.T) {
	const variable = "IMAGE_TO_FETCH"
	if image := os.Getenv(variable); image != "" {
		t.Fatal(fetchWhole(t.Context(), image, Options{CacheSize: roomyCache}))
	}
	u := startUpstream(t)
	image := u.publish("db:1")
	halfSent := make(chan struct{})
	u.answerWith(func(w http.ResponseWriter, request *http.Request) bool {
		if !isBlobGet(request) || !strings.HasSuffix(request.URL.Path, image.manifest.Layers[1].Digest.Hex) {
			return false
		}
		u.intercept.Store(nil)
		_, _ = w.Write(make([]byte, remoteLayerSize/2))
		close(halfSent)
		<-request.Context().Done()
		return true
	})
	victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), variable+"="+image.name)
	u.must(victim.Start())
	<-halfSent
	u.must(victim.Process.Kill())
	_ = victim.Wait()
	u.wantFailure(u.offline(image), problem.ImageNotFound, "is not in the cache")
	u.wantImage(u.online(image), image, "")
	u.wantImage(u.offline(image), image, "")
}

func TestCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	u := startUpstream(t)
	const limit = 5 * remoteLayerSize // Two images and a half.
	used, unused, newest := u.publish("used:1"), u.publish("unused:1"), u.publish("newest:1")
	for _, image := range []published{used, unused, used, newest} {
		u.wantImage(fetchWhole(t.Context(), image.name, Options{CacheSize: limit}), image, "")
		if size := u.cacheSize(); size > limit {
			t.Errorf("after %s the cache has %d bytes", image.name, size)
		}
	}
	u.wantImage(u.offline(used), used, "")
	u.wantImage(u.offline(newest), newest, "")
	u.wantFailure(u.offline(unused), problem.ImageNotFound, "cache")
}

func TestImageLoadsThoughTheCacheCannotKeepIt(t *testing.T) {
	u := startUpstream(t)
	image := u.publish("db:1")
	u.wantImage(fetchWhole(t.Context(), image.name, Options{}), image, "")
	if u.cacheSize() > 0 {
		t.Error("a cache that is turned off was written")
	}
	u.wantFailure(fetchWhole(t.Context(), image.name, Options{Offline: true}), problem.Usage, "needs the cache")
	for _, limit := range []int64{remoteLayerSize / 2, remoteLayerSize * 3 / 2} {
		u.wantImage(fetchWhole(t.Context(), image.name, Options{CacheSize: limit}), image, "raise Options.CacheSize")
		if size := u.cacheSize(); size > limit {
			t.Errorf("a cache of %d bytes has %d", limit, size)
		}
	}
}
