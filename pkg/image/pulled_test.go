//go:build linux

package image

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
)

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

func TestSilentRegistryIsGivenUpOnlyForACopy(t *testing.T) {
	u := startUpstream(t)
	image := u.publish("db:1")
	u.wantImage(u.online(image), image, "")
	moved := u.publish("db:1")
	answers := make(chan struct{})
	u.answerWith(func(_ http.ResponseWriter, request *http.Request) bool {
		select {
		case <-answers:
		case <-request.Context().Done():
		}
		return false
	})
	var named sync.WaitGroup
	named.Go(func() { u.wantImage(u.online(moved), moved, "") })
	u.wantImage(u.thirdParty(image), image, "gave no answer")
	close(answers)
	named.Wait()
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
	u.wantImage(u.thirdParty(moved), moved, "")
}

// A node that waits for a layer would otherwise count as stalled.
func TestLongDownloadIsAnnouncedAsAPause(t *testing.T) {
	u := startUpstream(t)
	image := u.publish("db:1")
	announced := make(chan struct{})
	announce := sync.OnceFunc(func() { close(announced) })
	ctx := event.Listen(t.Context(), func(news event.Event) {
		if news.Duration > 0 {
			announce()
		}
	})
	u.answerWith(func(_ http.ResponseWriter, request *http.Request) bool {
		if isBlobGet(request) && strings.HasSuffix(request.URL.Path, image.manifest.Layers[0].Digest.Hex) {
			select {
			case <-announced:
			case <-time.After(10 * time.Second):
				t.Error("no pause was announced")
			}
		}
		return false
	})
	u.wantImage(fetchWhole(ctx, image.name, Options{CacheSize: roomyCache}), image, "")
}

func TestFillBringsLayersThatNobodyReads(t *testing.T) {
	u := startUpstream(t)
	image := u.publish("db:1")
	platforms := func() []ocispec.Platform { return []ocispec.Platform{{OS: "linux", Architecture: "amd64"}} }
	set, err := Open(t.Context(), Options{CacheSize: roomyCache, Platforms: platforms}, InRegistry(image.name))
	u.must(err)
	defer set.Close()
	u.must(set.FillCache(t.Context())())
	u.wantImage(u.offline(image), image, "")
}

func TestTagMovesOnlyWithItsLayers(t *testing.T) {
	u := startUpstream(t)
	first := u.publish("db:1")
	u.wantImage(u.online(first), first, "")
	moved := u.publish("db:1")
	set, err := Open(t.Context(), Options{CacheSize: roomyCache}, InRegistry(moved.name))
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
	u.wantFailure(u.offline(image), problem.ImageNotFound, "the cache lacks a part")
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
		u.wantImage(fetchWhole(t.Context(), image.name, Options{CacheSize: limit}), image, "raise --cache-size")
		if size := u.cacheSize(); size > limit {
			t.Errorf("a cache of %d bytes has %d", limit, size)
		}
	}
}
