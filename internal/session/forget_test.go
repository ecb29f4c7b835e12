package session

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/session/record"
	"github.com/devload/devload/pkg/image"
)

func TestForgettingANameSparesWhatOtherBuildsShare(t *testing.T) {
	home := t.TempDir()
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData", "TMPDIR", "TMP"} {
		t.Setenv(variable, home)
	}
	t.Setenv("DOCKER_HOST", "unix://"+home+"/no.sock")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, err := cache.Default()
	must(err)
	put := func(data []byte) ocispec.Descriptor {
		blob, err := store.PutBytes("", data)
		must(err)
		return blob
	}
	for _, name := range []string{"done:dev", "other:dev"} {
		manifest, err := json.Marshal(ocispec.Manifest{
			Layers: []ocispec.Descriptor{put([]byte("shared")), put([]byte(name))},
		})
		must(err)
		built := record.Build{Image: name, Name: name, Source: cache.Prefix + put(manifest).Digest.String()}
		must(record.Of("/"+name).Save(t.Context(), built))
	}
	s := New(Options{})
	defer s.Close()
	isDone := func(name image.Name) bool { return name.Short() == "done:dev" }
	has := func(content string) bool {
		_, err := os.Stat(store.Path(digest.FromString(content)))
		return err == nil
	}

	planned, err := s.forgetBuilds(t.Context(), isDone, true)
	must(err)
	if planned.Cache == 0 || !has("done:dev") || len(record.All()) != 2 {
		t.Errorf("a dry run gives %+v, and leaves the records %v", planned, record.All())
	}
	freed, err := s.forgetBuilds(t.Context(), isDone, false)
	must(err)
	if left := record.All(); freed.Cache != planned.Cache || len(left) != 1 || left[0].Name != "other:dev" {
		t.Errorf("it gives %+v, and leaves the records %v", freed, left)
	}
	if has("done:dev") || !has("shared") || !has("other:dev") {
		t.Error("it has not removed just the name's own layer")
	}
}
