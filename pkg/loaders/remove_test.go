package loaders

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/devload/devload/internal/store"
)

func TestPruneSparesWhatALoadHasTouched(t *testing.T) {
	early, late := time.UnixMilli(1), time.UnixMilli(2)
	ref, id := store.Record{Name: "app:devload-a", ID: "a", Loaded: early}, store.Record{Name: "sha256:a", ID: "a"}
	other := store.Record{Name: "app:devload-b", ID: "b", Loaded: early}
	before := []store.Record{ref, id, other, {Name: "app:dev", ID: "c"}}
	doomed := []string{ref.Name, id.Name, other.Name}
	for what, c := range map[string]struct {
		now  []store.Record
		want []string
	}{
		"nothing has changed":     {before, doomed},
		"the tag has moved to it": {[]store.Record{ref, id, other, {Name: "app:dev", ID: "a"}}, []string{other.Name}},
		"it was loaded again": {
			[]store.Record{{Name: ref.Name, ID: "a", Loaded: late}, id, other}, []string{other.Name},
		},
		"another prune took it": {[]store.Record{other}, []string{other.Name}},
	} {
		if got := untouched(doomed, before, c.now); !slices.Equal(got, c.want) {
			t.Errorf("when %s, %v are removed, want %v", what, got, c.want)
		}
	}
}

// The prune has listed the node just before the load's last write, and removes the reference a moment after it.
func TestLoadOutlastsAPruneThatMissedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := newFakeStore()
		loader, source := loaderOf(t, node), app(t, "base", "top")
		ref := string(source.Ref())
		node.afterTag = func() {
			node.afterTag = func() {}
			ends := time.Now().Add(time.Second)
			node.marks = func() []store.PruneMark {
				if time.Now().Before(ends) {
					return []store.PruneMark{"busy"}
				}
				delete(node.state.Names, ref)
				node.marks = func() []store.PruneMark { return nil }
				return nil
			}
		}
		report := mustSend(t, loader, source).report
		time.Sleep(time.Minute)
		node.marks() // The prune ends now, if the load did not wait for it.
		if node.state.Names[ref] != source.ID() || report.Status != Loaded || report.LayersSent != 2 {
			t.Errorf("the node has %v, and the report is %+v", node.state.Names, report)
		}
	})
}

func TestMarkOfAKilledPruneIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := newFakeStore()
		node.marks = func() []store.PruneMark { return []store.PruneMark{"left"} }
		start := time.Now()
		mustSend(t, loaderOf(t, node), app(t, "base"))
		if waited := time.Since(start); waited <= markLife || !slices.Equal(node.removed, []store.PruneMark{"left"}) {
			t.Errorf("the load waited %s, and removed the marks %v", waited, node.removed)
		}
	})
}

func TestReferencePrunedBeforeTheNameIsWrittenAgain(t *testing.T) {
	node := newFakeStore()
	source := app(t, "base", "top")
	node.beforeTag = func() error {
		node.beforeTag = func() error { return nil }
		delete(node.state.Names, string(source.Ref()))
		return errors.New("No such image")
	}
	report := mustSend(t, loaderOf(t, node), source).report
	if report.Status != Loaded || report.LayersSent != 2 {
		t.Errorf("got %+v", report)
	}
}

// slowRemover takes a second for each name, and notes the oldest mark under which it has removed one.
type slowRemover struct {
	*fakeStore
	marked time.Time
	oldest time.Duration
	count  int
}

func (s *slowRemover) AddPruneMark(context.Context, store.PruneMark) error {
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
		slow := &slowRemover{fakeStore: newFakeStore()}
		prune := removal{node: loaderOf(t, slow.fakeStore).cluster.Nodes[0], store: slow, listed: []store.Record{{}}}
		err := prune.remove(t.Context(), make([]string, 100))
		if err != nil || slow.count != 100 || slow.oldest >= markTimeout {
			t.Errorf("removed %d names, one under a mark that was %s old: %v", slow.count, slow.oldest, err)
		}
	})
}

// List has the one name that the test removes again and again.
func (*slowRemover) List(context.Context) ([]store.Record, error) { return []store.Record{{}}, nil }
