package record

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/atomicfile"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/problem"
)

func TestLatestBuildOfEachImageInOrder(t *testing.T) {
	r := Record{t.TempDir()}
	for _, build := range []Build{{Image: "b", Order: 1, Source: "old"}, {Image: "gone"}, {Image: "b", Order: 1, Source: "new"}, {Image: "a"}} {
		if err := r.Save(build); err != nil {
			t.Fatal(err)
		}
	}
	if err := r.KeepOnly([]string{"a", "b"}); err != nil {
		t.Fatal(err)
	}
	want := []Build{{Version: 1, Image: "a"}, {Version: 1, Image: "b", Order: 1, Source: "new"}}
	if got, err := r.Builds(); !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestStoredFormat(t *testing.T) {
	const version1 = `{"version":1,"image":"app:dev","order":0,"name":"app:v2","source":"sha256:ab"}`
	r := Record{t.TempDir()}
	store := func(text string) ([]Build, error) {
		if err := os.WriteFile(r.path("app:dev"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return r.Builds()
	}
	if got, err := store(version1); err != nil || got[0] != (Build{Version: 1, Image: "app:dev", Name: "app:v2", Source: "sha256:ab"}) {
		t.Errorf("version 1 opens as %v, %v", got, err)
	}
	for _, text := range []string{`{"version":2}`, version1[:20]} {
		if _, err := store(text); err == nil || !strings.Contains(err.Error(), "run `devload build` again") {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

// FuzzRecord holds that a damaged record asks for a new build, and that whatever opens is saved as it was read.
func FuzzRecord(f *testing.F) {
	blob := digest.FromString("a")
	for _, seed := range []string{"", "null", `{"version":2}`, `{"version":1,"source":"` + cache.Prefix + `../a"}`} {
		f.Add(seed, "{}")
	}
	f.Add(`{"version":1,"image":"a","source":"`+cache.Prefix+blob.String()+`"}`, `{"manifests":[{"digest":"`+blob.String()+`"},{"digest":"a"}],"layers":[{}]}`)
	store := cache.Cache{Folder: filepath.Join(f.TempDir(), "images")}
	r, copied := Record{filepath.Join(store.Folder, "..", buildsFolder, "project")}, Record{f.TempDir()}
	f.Fuzz(func(t *testing.T, text, manifest string) {
		if err := errors.Join(atomicfile.Write(r.path("a"), []byte(text), 0o600), atomicfile.Write(store.Path(blob), []byte(manifest), 0o600)); err != nil {
			t.Fatal(err)
		}
		needed := CachedBlobs(store)
		builds, err := r.Builds()
		if err != nil {
			if problem.CodeOf(err) != problem.NothingBuilt || !strings.Contains(err.Error(), r.path("a")) {
				t.Errorf("an error that names no place: %v", err)
			}
			return
		}
		if builds[0].Source == cache.Prefix+blob.String() && !needed(blob) {
			t.Error("the last build would be dropped from the cache")
		}
		err = errors.Join(copied.KeepOnly(nil), copied.Save(builds[0]))
		if again, _ := copied.Builds(); !slices.Equal(again, builds) {
			t.Errorf("%+v became %+v: %v", builds, again, err)
		}
	})
}
