package upload

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/image"
)

func openVariants(t *testing.T, from string) []*image.Variant {
	t.Helper()
	set, err := image.Open(t.Context(), image.Options{}, image.Source{From: from})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(set.Close)
	return set.Images[0].Variants
}

// uploadOf describes the upload of an image with these layers.
func (s *uploadServer) uploadOf(t *testing.T, path string, layers ...string) Request {
	t.Helper()
	archive := imagetest.Save(t, imagetest.Archive("app:dev", layers...).Tar())
	return Request{Repository: s.host + "/" + path, Tags: []string{"ref", "dev"}, Variants: openVariants(t, archive)}
}

// mustUpload runs an upload. Unless that is a dry run, it checks that the last tag then gives the whole image.
func mustUpload(t *testing.T, u Request) Result {
	t.Helper()
	result, err := u.Run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if !u.DryRun {
		wantPullable(t, u)
	}
	return result
}

func wantPullable(t *testing.T, u Request) {
	t.Helper()
	pulled := openVariants(t, image.RegistryPrefix+u.Repository+":"+u.Tags[len(u.Tags)-1])
	if !slices.EqualFunc(pulled, u.Variants, func(a, b *image.Variant) bool { return a.ID == b.ID }) {
		t.Fatalf("%s has another image", u.Repository)
	}
	for _, variant := range pulled {
		content, err := variant.FetchAll(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for position := range content.Layers {
			if err := content.Copy(t.Context(), io.Discard, position); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func packedLayer(content string) []byte { return imagetest.Gzip(imagetest.Layer(content)) }

// wantPushed checks that exactly the layers with these contents were sent.
func wantPushed(t *testing.T, got Result, contents ...string) {
	t.Helper()
	var size int64
	for _, content := range contents {
		size += int64(len(packedLayer(content)))
	}
	if got.LayersPushed != len(contents) || got.BytesPushed != size || got.BytesToPush != size {
		t.Errorf("got %+v, want the %d bytes of %q pushed", got, size, contents)
	}
}

var writingMethods = []string{http.MethodPost, http.MethodPatch, http.MethodPut}

func TestUploadSendsOnlyWhatIsMissing(t *testing.T) {
	server := startUploadServer(t, nil)
	first := server.uploadOf(t, "app", "base", "one", "base")
	var lastSent, lastTotal int64
	first.OnProgress = func(sent, total int64) { lastSent, lastTotal = sent, total }
	got := mustUpload(t, first)
	wantPushed(t, got, "base", "one")
	if !got.Changed || !got.PlainHTTP || got.Layers != 3 || lastSent != got.BytesPushed || lastTotal != lastSent {
		t.Errorf("got %+v, with progress at %d of %d", got, lastSent, lastTotal)
	}
	want := []string{"PUT /v2/app/manifests/ref", "PUT /v2/app/manifests/dev"}
	if tagged := server.takeRequests("PUT /v2/app/manifests/"); !slices.Equal(tagged, want) {
		t.Errorf("the tags were written by %q", tagged)
	}

	got = mustUpload(t, first)
	wantPushed(t, got)
	if writes := server.takeRequests(writingMethods...); got.Changed || len(writes) > 0 {
		t.Errorf("the same image again gave %+v, and wrote %q", got, writes)
	}
	wantPushed(t, mustUpload(t, server.uploadOf(t, "app", "base", "two")), "two")
}

func TestUploadOfSeveralPlatformsMakesAnIndex(t *testing.T) {
	server := startUploadServer(t, nil)
	files := imagetest.Files{}
	index := files.Index(files.Image("amd64", "base", "intel"), files.Image("arm64", "base", "arm"))
	u := server.uploadOf(t, "app")
	u.Variants = openVariants(t, imagetest.Save(t, files.Layout(imagetest.Named("app:dev", index)).Tar()))
	wantPushed(t, mustUpload(t, u), "base", "intel", "arm")
}

func TestUploadTakesALayerThatIsThereAsPlainTar(t *testing.T) {
	server := startUploadServer(t, nil)
	plain := imagetest.Layer("base")
	server.blobs["app@"+digest.FromBytes(plain).String()] = plain
	wantPushed(t, mustUpload(t, server.uploadOf(t, "app", "base", "one")), "one")
}

func TestUploadInADryRunWritesNothing(t *testing.T) {
	server := startUploadServer(t, nil)
	shared := &Mounts{}
	for i, wantLayers := range []int{2, 1} {
		u := server.uploadOf(t, fmt.Sprint("app", i), "base", fmt.Sprint(i))
		u.DryRun, u.Mounts = true, shared
		got := mustUpload(t, u)
		if !got.Changed || got.LayersPushed != wantLayers || got.BytesToPush == 0 || got.BytesPushed != 0 {
			t.Errorf("image %d gave %+v", i, got)
		}
	}
	if writes := server.takeRequests(writingMethods...); len(writes) > 0 {
		t.Errorf("it wrote %q", writes)
	}
}

func TestUploadsThatOverlapSendTheirBaseOnce(t *testing.T) {
	const images = 4
	base := digest.FromBytes(packedLayer("base")).String()
	var asked atomic.Int32
	allAsked := make(chan struct{})
	// No upload goes on before all have found the base missing.
	server := startUploadServer(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, base) {
			if asked.Add(1) == images {
				close(allAsked)
			}
			<-allAsked
		}
		return false
	})
	shared := &Mounts{}
	var uploads []Request
	var pushed atomic.Int64
	var running sync.WaitGroup
	for i := range images {
		u := server.uploadOf(t, fmt.Sprint("app", i), "base", fmt.Sprint(i))
		u.Mounts = shared
		uploads = append(uploads, u)
		running.Go(func() {
			got, err := u.Run(t.Context())
			if err != nil {
				t.Error(err)
			}
			pushed.Add(int64(got.LayersPushed))
		})
	}
	running.Wait()
	// Each image has a config and a layer of its own.
	if bodies := server.takeRequests(http.MethodPatch); len(bodies) != 2*images+1 || pushed.Load() != images+1 {
		t.Errorf("%d layers were counted, and these blobs sent: %q", pushed.Load(), bodies)
	}
	for _, u := range uploads {
		wantPullable(t, u)
	}
}

func TestUploadMountsWithoutReadingTheSource(t *testing.T) {
	server := startUploadServer(t, nil)
	old := server.uploadOf(t, "old", "base", "one")
	mustUpload(t, old)
	old.Mounts = &Mounts{}
	mustUpload(t, old) // It only finds its layers there.

	files := imagetest.Archive("app:dev", "base", "two")
	delete(files, "blobs/sha256/"+digest.FromBytes(packedLayer("base")).Encoded())
	u := server.uploadOf(t, "new")
	u.Variants, u.Mounts = openVariants(t, imagetest.Save(t, files.Tar())), old.Mounts
	wantPushed(t, mustUpload(t, u), "two")
}

func TestUploadMountsFromASourceInTheSameRegistry(t *testing.T) {
	server, other := startUploadServer(t, nil), startUploadServer(t, nil)
	mustUpload(t, server.uploadOf(t, "team/tool", "base", "one"))
	variants := openVariants(t, image.RegistryPrefix+server.host+"/team/tool:dev")
	wantPushed(t, mustUpload(t, Request{Repository: server.host + "/copy", Tags: []string{"v1"}, Variants: variants}))
	far := Request{Repository: other.host + "/copy", Tags: []string{"v1"}, Variants: variants}
	wantPushed(t, mustUpload(t, far), "base", "one")
}

func TestUploadSendsWhatTheRegistryWillNotMount(t *testing.T) {
	for name, front := range map[string]uploadFront{
		"ignored": func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method == http.MethodPost {
				r.URL.RawQuery = ""
			}
			return false
		},
		"refused": func(w http.ResponseWriter, r *http.Request) bool {
			isMount := r.URL.Query().Has("mount")
			if isMount {
				w.WriteHeader(http.StatusForbidden)
			}
			return isMount
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := startUploadServer(t, front)
			shared := &Mounts{}
			for _, path := range []string{"one", "two"} {
				u := server.uploadOf(t, path, "base", path)
				u.Mounts = shared
				wantPushed(t, mustUpload(t, u), "base", path)
			}
		})
	}
}

func TestUploadAsksForATokenThatMayMount(t *testing.T) {
	server := startUploadServer(t, func(w http.ResponseWriter, r *http.Request) bool {
		token, query := r.Header.Get("Authorization"), r.URL.Query()
		switch {
		case r.URL.Path == "/token":
			fmt.Fprintf(w, `{"token": %q}`, strings.Join(query["scope"], "+"))
			return true
		case token == "":
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token"`, r.Host))
			w.WriteHeader(http.StatusUnauthorized)
			return true
		case query.Has("from") && !strings.Contains(token, "repository:"+query.Get("from")+":pull"):
			r.URL.RawQuery = ""
		}
		return false
	})
	first, second := server.uploadOf(t, "one", "base"), server.uploadOf(t, "two", "base", "two")
	first.Mounts = &Mounts{}
	second.Mounts = first.Mounts
	mustUpload(t, first)
	wantPushed(t, mustUpload(t, second), "two")
}

func TestUploadThatFailsMovesNoTagAndHoldsUpNoOther(t *testing.T) {
	server := startUploadServer(t, func(w http.ResponseWriter, r *http.Request) bool {
		refused := r.Method == http.MethodPatch && strings.HasPrefix(r.URL.Path, "/v2/full/")
		if refused {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
		return refused
	})
	failing, next := server.uploadOf(t, "full", "base"), server.uploadOf(t, "next", "base")
	failing.Mounts = &Mounts{}
	next.Mounts = failing.Mounts
	_, err := failing.Run(t.Context())
	tagged := server.takeRequests("PUT /v2/full/manifests/")
	if problem.CodeOf(err) != problem.RegistryUnreachable || len(tagged) > 0 {
		t.Errorf("got %v, after %q", err, tagged)
	}
	wantPushed(t, mustUpload(t, next), "base")
}

func TestUploadOfACorruptLayerBlamesTheSource(t *testing.T) {
	server := startUploadServer(t, nil)
	files := imagetest.Archive("app:dev", "base")
	files["blobs/sha256/"+digest.FromBytes(packedLayer("base")).Encoded()][20]++
	u := server.uploadOf(t, "app")
	u.Variants = openVariants(t, imagetest.Save(t, files.Tar()))
	_, err := u.Run(t.Context())
	tagged := server.takeRequests("PUT /v2/app/manifests/")
	if problem.CodeOf(err) != problem.BadArchive || len(tagged) > 0 {
		t.Errorf("got %v, after %q", err, tagged)
	}
}
