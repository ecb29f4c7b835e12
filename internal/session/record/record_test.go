package record

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/base/atomicfile"
	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/pkg/event"
)

// newHome gives the test an empty home and temporary folder, and returns the usual place.
func newHome(tb testing.TB) cache.Place {
	tb.Helper()
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData", "TMPDIR", "TMP"} {
		tb.Setenv(variable, tb.TempDir())
	}
	place, err := cache.Usual()
	if err != nil {
		tb.Fatal(err)
	}
	return place
}

func failOnWarning(t *testing.T) context.Context {
	t.Helper()
	return event.Listen(t.Context(), func(e event.Event) { t.Errorf("a warning: %s", e.Text) })
}

func TestLatestBuildOfEachImageInOrder(t *testing.T) {
	newHome(t)
	r := Of("/project")
	saved := []Build{
		{Image: "b", Order: 1, Source: "old"}, {Image: "gone"}, {Image: "b", Order: 1, Source: "new"}, {Image: "a"},
	}
	for _, build := range saved {
		if err := r.Save(failOnWarning(t), build); err != nil {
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
	// The names are the starts of the SHA-256 sums of /project and app:dev.
	path := newHome(t).Join("builds", "ea0135bca5e3bd815f5b7b8f8c83d86f", "aa826b14b8268d907fcf7ce9260b22c0.json")
	r := Of("/project")
	store := func(text string) ([]Build, error) {
		if err := atomicfile.Write(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return r.Builds()
	}
	want := Build{Version: 1, Image: "app:dev", Name: "app:v2", Source: "sha256:ab"}
	if got, err := store(version1); err != nil || got[0] != want {
		t.Errorf("version 1 opens as %v, %v", got, err)
	}
	for _, text := range []string{`{"version":2}`, version1[:20]} {
		if _, err := store(text); err == nil || !strings.Contains(err.Error(), "run `devload build` again") {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

// FuzzRecord checks that a damaged record asks for a new build, and that whatever opens is saved as it was read.
func FuzzRecord(f *testing.F) {
	blob := digest.FromString("a")
	for _, seed := range []string{"", "null", `{"version":2}`, `{"version":1,"source":"` + cache.Prefix + `../a"}`} {
		f.Add(seed, "{}")
	}
	f.Add(`{"version":1,"image":"a","source":"`+cache.Prefix+blob.String()+`"}`,
		`{"manifests":[{"digest":"`+blob.String()+`"},{"digest":"a"}],"layers":[{}]}`)
	place := newHome(f)
	store := place.Cache()
	r, copied := Of("/project"), Of("/copy")
	f.Fuzz(func(t *testing.T, text, manifest string) {
		recordErr := atomicfile.Write(r.path(place, "a"), []byte(text), 0o600)
		if err := errors.Join(recordErr, atomicfile.Write(store.Path(blob), []byte(manifest), 0o600)); err != nil {
			t.Fatal(err)
		}
		needed := CachedBlobs(store)
		builds, err := r.Builds()
		if err != nil {
			if problem.CodeOf(err) != problem.NothingBuilt || !strings.Contains(err.Error(), r.path(place, "a")) {
				t.Errorf("an error that names no place: %v", err)
			}
			return
		}
		if builds[0].Source == cache.Prefix+blob.String() && !needed(blob) {
			t.Error("the last build would be dropped from the cache")
		}
		err = errors.Join(copied.KeepOnly(nil), copied.Save(failOnWarning(t), builds[0]))
		if again, _ := copied.Builds(); !slices.Equal(again, builds) {
			t.Errorf("%+v became %+v: %v", builds, again, err)
		}
	})
}
