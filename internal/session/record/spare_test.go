//go:build unix

package record

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/pkg/event"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNewestBuildWinsWhereverItIs(t *testing.T) {
	usual := newHome(t)
	r := Of("/project")
	wantSource := func(want string) {
		t.Helper()
		builds, err := r.Builds()
		if err != nil || len(builds) != 1 || builds[0].Source != want {
			t.Fatalf("got %v, %v, want only %q", builds, err, want)
		}
	}
	age := func(place cache.Place, by time.Duration) {
		must(t, os.Chtimes(r.path(place, "a"), time.Time{}, time.Now().Add(-by)))
	}
	must(t, r.Save(failOnWarning(t), Build{Image: "a", Source: "first"}))
	age(usual, 2*time.Hour)

	var warning string
	t.Run("with no home", func(t *testing.T) {
		t.Setenv("HOME", "")
		t.Setenv("XDG_CACHE_HOME", "")
		ctx := event.Listen(t.Context(), func(e event.Event) { warning = e.Text })
		must(t, r.Save(ctx, Build{Image: "a", Source: "second"}))
	})
	spare, err := cache.Spare()
	must(t, err)
	if !strings.Contains(warning, string(spare)) {
		t.Errorf("the warning %q does not name %s", warning, spare)
	}
	wantSource("second")

	age(spare, time.Hour)
	must(t, r.Save(failOnWarning(t), Build{Image: "a", Source: "third"}))
	wantSource("third")
}

func TestSparePlaceThatOthersCanWriteIsNotUsed(t *testing.T) {
	newHome(t)
	t.Setenv("HOME", "")
	t.Setenv("XDG_CACHE_HOME", "")
	r := Of("/project")
	must(t, r.Save(t.Context(), Build{Image: "a"}))
	spare, err := cache.Spare()
	must(t, err)
	must(t, os.Chmod(string(spare), 0o777))
	if builds, err := r.Builds(); err == nil {
		t.Errorf("it gave %v", builds)
	}
	if err := r.Save(failOnWarning(t), Build{Image: "a"}); err == nil || !strings.Contains(err.Error(), "only you") {
		t.Errorf("saving gives %v", err)
	}
}

func TestAnEarlierRecordThatCannotBeReplacedFailsTheSave(t *testing.T) {
	usual := newHome(t)
	r := Of("/project")
	// A folder stands in for the read-only record, since no file mode stops root.
	must(t, os.MkdirAll(r.path(usual, "a"), 0o700))
	err := r.Save(failOnWarning(t), Build{Image: "a", Name: "a:dev"})
	if err == nil || !strings.Contains(err.Error(), "record the build of a:dev") {
		t.Errorf("saving gives %v", err)
	}
}

func TestAnUnwritableHomeWithNoEarlierRecordUsesTheSparePlace(t *testing.T) {
	usual := newHome(t)
	must(t, os.MkdirAll(string(usual), 0o700))
	must(t, os.WriteFile(usual.Join(buildsFolder), nil, 0o600))
	r := Of("/project")
	must(t, r.Save(t.Context(), Build{Image: "a"}))
	_, err := r.Builds()
	must(t, err)
}
