package record

import (
	"os"
	"slices"
	"strings"
	"testing"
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
