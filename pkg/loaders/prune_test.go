package loaders

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/devload/devload/internal/driver/noderuntime"
)

func TestPruneSparesWhatALoadHasTouched(t *testing.T) {
	early, late := time.UnixMilli(1), time.UnixMilli(2)
	ref, id := Stored{Name: "app:devload-a", ID: "a", Loaded: early}, Stored{Name: "sha256:a", ID: "a"}
	other := Stored{Name: "app:devload-b", ID: "b", Loaded: early}
	before := []Stored{ref, id, other, {Name: "app:dev", ID: "c"}}
	doomed := []string{ref.Name, id.Name, other.Name}
	for what, c := range map[string]struct {
		now  []Stored
		want []string
	}{
		"nothing has changed":     {before, doomed},
		"the tag has moved to it": {[]Stored{ref, id, other, {Name: "app:dev", ID: "a"}}, []string{other.Name}},
		"it was loaded again":     {[]Stored{{Name: ref.Name, ID: "a", Loaded: late}, id, other}, []string{other.Name}},
		"another prune took it":   {[]Stored{other}, []string{other.Name}},
	} {
		if got := untouched(doomed, before, c.now); !slices.Equal(got, c.want) {
			t.Errorf("when %s, %v are removed, want %v", what, got, c.want)
		}
	}
}

// The prune has listed the node just before the load's last write, and removes the reference a moment after it.
func TestLoadOutlastsAPruneThatMissedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := newFakeRuntime()
		loader, images := fakeLoader(runtime), app(t, "base", "top")
		ref := string(images[0].Ref())
		runtime.afterName = func() {
			runtime.afterName = func() {}
			ends := time.Now().Add(time.Second)
			runtime.marks = func() []noderuntime.PruneMark {
				if time.Now().Before(ends) {
					return []noderuntime.PruneMark{"busy"}
				}
				delete(runtime.Names, ref)
				runtime.marks = func() []noderuntime.PruneMark { return nil }
				return nil
			}
		}
		outcome := mustLoad(t, loader, images).Images[0].Nodes[0]
		time.Sleep(time.Minute)
		runtime.marks() // The prune ends now, if the load did not wait for it.
		if runtime.Names[ref] != images[0].ID() || outcome.Status != Loaded || outcome.LayersSent != 2 {
			t.Errorf("the node has %v, and the report is %+v", runtime.Names, outcome)
		}
	})
}

func TestMarkOfAKilledPruneIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runtime := newFakeRuntime()
		runtime.marks = func() []noderuntime.PruneMark { return []noderuntime.PruneMark{"left"} }
		start := time.Now()
		mustLoad(t, fakeLoader(runtime), app(t, "base"))
		if waited := time.Since(start); waited <= markLife || !slices.Equal(runtime.removed, []noderuntime.PruneMark{"left"}) {
			t.Errorf("the load waited %s, and removed the marks %v", waited, runtime.removed)
		}
	})
}

func TestReferencePrunedBeforeTheNameIsWrittenAgain(t *testing.T) {
	runtime := newFakeRuntime()
	images := app(t, "base", "top")
	runtime.beforeName = func() error {
		runtime.beforeName = func() error { return nil }
		delete(runtime.Names, string(images[0].Ref()))
		return errors.New("No such image")
	}
	outcome := mustLoad(t, fakeLoader(runtime), images).Images[0].Nodes[0]
	if outcome.Status != Loaded || outcome.LayersSent != 2 {
		t.Errorf("got %+v", outcome)
	}
}

// slowRemover takes a second for each name, and notes the oldest mark under which it has removed one.
type slowRemover struct {
	*fakeRuntime
	marked time.Time
	oldest time.Duration
	count  int
}

func (s *slowRemover) AddPruneMark(context.Context, noderuntime.PruneMark) error {
	s.marked = time.Now()
	return nil
}

func (s *slowRemover) Remove(_ context.Context, names []string) error {
	time.Sleep(time.Duration(len(names)) * time.Second)
	s.oldest = max(s.oldest, time.Since(s.marked))
	s.count += len(names)
	return nil
}

func TestLongPruneNeverOutlivesItsMark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &slowRemover{fakeRuntime: newFakeRuntime()}
		loader := fakeLoader(slow.fakeRuntime)
		loader.nodes[0].runtime = slow
		err := loader.Remove(t.Context(), map[string][]string{"a": make([]string, 100)})
		if err != nil || slow.count != 100 || slow.oldest >= markPatience {
			t.Errorf("removed %d names, one under a mark that was %s old: %v", slow.count, slow.oldest, err)
		}
	})
}
