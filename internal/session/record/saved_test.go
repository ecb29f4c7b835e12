package record

import (
	"os"
	"testing"
	"time"
)

func TestABuildHasTheTimeOfItsFile(t *testing.T) {
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData", "TMPDIR"} {
		t.Setenv(variable, t.TempDir())
	}
	r, built := Of("/project"), Build{Image: "app:dev", Name: "app:v2"}
	if err := r.Save(failOnWarning(t), built); err != nil {
		t.Fatal(err)
	}
	want := time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC)
	if err := os.Chtimes(r.files()[0], want, want); err != nil {
		t.Fatal(err)
	}
	if got := r.SavedAt(built); !got.Equal(want) {
		t.Errorf("got %s, want %s", got, want)
	}
}
