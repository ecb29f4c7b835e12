package prune

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/workload/nodestate"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

func idOf(build string) digest.Digest { return digest.Digest("sha256:" + strings.Repeat(build, 64)) }
func refOf(build string) string       { return "r.io/app:devload-" + strings.Repeat(build, 12) }

// node has the builds 1 to 4 in that order, each with its ID record, and these tags.
func node(tags ...store.Record) nodestate.Inventory {
	inventory := nodestate.Inventory{Node: "n", Images: tags}
	for i, build := range []string{"1", "2", "3", "4"} {
		inventory.Images = append(inventory.Images,
			store.Record{Name: refOf(build), ID: idOf(build), Ours: true, Loaded: time.Unix(int64(i), 0)},
			store.Record{Name: idOf(build).String(), ID: idOf(build), Ours: true})
	}
	return inventory
}

func ours(name, build string) store.Record {
	return store.Record{Name: name, ID: idOf(build), Ours: true}
}

func naming(name string) (use Use) {
	use.spare(image.Name(name))
	return use
}

func TestChoose(t *testing.T) {
	current, skaffolds := ours("r.io/app:dev", "4"), "r.io/app:"+strings.Repeat("a", 64)
	otherSpelling := "r.io/app:z-devload-111111111111"
	spared := naming(refOf("1"))
	whole := func(builds ...string) (names []string) {
		for _, build := range builds {
			names = append(names, refOf(build), idOf(build).String())
		}
		return names
	}
	for name, c := range map[string]struct {
		node nodestate.Inventory
		use  Use
		keep int
		want []string
	}{
		"all but the current": {node: node(current), want: whole("1", "2", "3")},
		"the tag moved back":  {node: node(ours("r.io/app:dev", "1")), want: whole("2", "3", "4")},
		"keep":                {node: node(current), keep: 2, want: whole("1")},
		"a killed load's carrier": {
			node: node(current, ours(store.DeltaCarrierPrefix+"1", "5"), ours(idOf("5").String(), "5")), keep: 3,
			want: []string{store.DeltaCarrierPrefix + "1", idOf("5").String()},
		},
		"a container uses it": {
			node: node(current),
			use:  Use{running: map[running]string{{"n", idOf("2").String()}: "a", {"other", idOf("1").String()}: "b"}},
			want: whole("1", "3"),
		},
		"a workload names it": {
			node: node(current), use: naming(refOf("1")),
			want: whole("2", "3"),
		},
		"one-off tags": {
			node: node(ours(skaffolds, "3"), ours("r.io/app:tilt-build-17", "4")),
			want: append(whole("1", "2", "3"), skaffolds),
		},
		"a one-off tag is named": {
			node: node(ours(skaffolds, "3"), current),
			use:  naming(skaffolds), want: whole("1", "2"),
		},
		"the load wants it again": {node: node(ours(skaffolds, "1"), current), use: spared, want: whole("2", "3")},
		"someone else's names": {
			node: node(current, store.Record{Name: "r.io/mine:v1", ID: idOf("1")},
				store.Record{Name: skaffolds, ID: idOf("2")}), want: append(whole("3"), refOf("1"), refOf("2")),
		},
		"both spellings of a reference": {
			node: node(current, ours(otherSpelling, "1")), want: append(whole("1", "2", "3"), otherSpelling),
		},
		"the other spelling is named": {
			node: node(current, ours(otherSpelling, "1")), use: naming(otherSpelling), want: whole("2", "3"),
		},
		"someone else's look-alike": {
			node: node(current, store.Record{Name: refOf("5"), ID: idOf("5")}), want: whole("1", "2", "3"),
		},
	} {
		got := chooseOn(c.node, &c.use, Policy{Keep: c.keep}).Names
		slices.Sort(got)
		if !slices.Equal(got, slices.Sorted(slices.Values(c.want))) {
			t.Errorf("%s: removes %v, want %v", name, got, c.want)
		}
	}
}

func TestOneOffTagHoldsItsBuildWhereNoLoadIsNoted(t *testing.T) {
	inventory := node(store.Record{Name: "r.io/app:tilt-build-17", ID: idOf("1")}, ours("r.io/app:dev", "4"))
	inventory.Runtime = detect.Docker
	names := chooseOn(inventory, &Use{}, Policy{}).Names
	if slices.Contains(names, refOf("1")) || !slices.Contains(names, refOf("2")) {
		t.Errorf("removes %v", names)
	}
}

func TestOnlyWhatIsSeenToBeGoneCountsAsRemoved(t *testing.T) {
	kept, gone := image.Name(refOf("1")), image.Name(refOf("5"))
	chosen := nodeChoice{Removed: []Build{{Ref: kept}, {Ref: gone}}, Names: []string{string(kept), string(gone)}}
	got := chosen.confirmed(node())
	if len(got.Removed) != 1 || got.Removed[0].Ref != gone || !slices.Equal(got.Names, []string{string(gone)}) {
		t.Errorf("got %+v", got)
	}
	if got := chosen.confirmed(nodestate.Inventory{Err: io.EOF}); len(got.Removed)+len(got.Names) > 0 {
		t.Errorf("on a silent node, got %+v", got)
	}
}

func TestAllTakesTheTagsThatWereAskedForAndAreDevloads(t *testing.T) {
	const dev, v2 = "r.io/app:dev", "r.io/app:v2"
	inDocker := node(store.Record{Name: dev, ID: idOf("4")})
	inDocker.Runtime = detect.Docker
	inUsersEngine := inDocker
	inUsersEngine.IsUsersEngine = true
	for name, c := range map[string]struct {
		node               nodestate.Inventory
		use                Use
		asked              string
		takesRef, takesTag bool
	}{
		"the repository":        {node: node(ours(dev, "4")), asked: "r.io/app", takesRef: true, takesTag: true},
		"the tag":               {node: node(ours(dev, "4")), asked: dev, takesRef: true, takesTag: true},
		"the reference":         {node: node(ours(dev, "4")), asked: refOf("4"), takesRef: true, takesTag: true},
		"one of its two tags":   {node: node(ours(dev, "4"), ours(v2, "4")), asked: dev},
		"a tag that is named":   {node: node(ours(dev, "4")), use: naming(dev), asked: dev},
		"another tool's tag":    {node: node(store.Record{Name: dev, ID: idOf("4")}), asked: dev, takesRef: true},
		"a node's own Docker":   {node: inDocker, asked: dev, takesRef: true, takesTag: true},
		"the user's own Docker": {node: inUsersEngine, asked: dev, takesRef: true},
	} {
		filter, err := ParseFilter([]string{c.asked})
		if err != nil {
			t.Fatal(err)
		}
		got := chooseOn(c.node, &c.use, Policy{Filter: filter, All: true})
		isRight := slices.Contains(got.Names, refOf("4")) == c.takesRef && slices.Contains(got.Names, dev) == c.takesTag
		if !isRight || (len(got.Kept) == 0) != c.takesRef {
			t.Errorf("%s: removes %v, and keeps %+v", name, got.Names, got.Kept)
		}
	}
}
