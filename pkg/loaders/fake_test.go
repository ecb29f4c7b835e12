package loaders

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"sync"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/access"
)

// fakeStore has the habits of ctr's import: it names first, and keeps the name on failure.
// Its hooks cause faults at moments that a real node cannot be stopped at.
type fakeStore struct {
	store.Store // What a transfer never calls is left out.

	mu       sync.Mutex
	state    store.State
	received int
	marks    func() []store.PruneMark
	removed  []store.PruneMark

	beforeUnpack func(context.Context, store.Batch) error
	beforeTag    func() error
	afterTag     func()
}

func newFakeStore() *fakeStore {
	return &fakeStore{
		state:        store.NewState(),
		marks:        func() []store.PruneMark { return nil },
		beforeUnpack: func(context.Context, store.Batch) error { return nil },
		beforeTag:    func() error { return nil },
		afterTag:     func() {},
	}
}

func (*fakeStore) Capabilities() store.Capabilities             { return store.Capabilities{} }
func (f *fakeStore) Begin(before store.State) store.Transaction { return store.BeginImport(f, before) }

func (f *fakeStore) Probe(context.Context, []store.Wanted) (store.State, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return store.State{Names: maps.Clone(f.state.Names), Chains: maps.Clone(f.state.Chains)}, nil
}

func (f *fakeStore) Import(ctx context.Context, batch store.Batch) error {
	arrived := store.Digests{}
	for _, layer := range batch.Layers {
		if err := layer.Copy(io.Discard); err != nil {
			return err
		}
		arrived[layer.Digest] = true
	}
	f.mu.Lock()
	f.received += len(arrived)
	for _, each := range batch.Images {
		f.state.Names[each.Ref] = each.ID
	}
	f.mu.Unlock()
	if err := f.beforeUnpack(ctx, batch); err != nil {
		return err
	}
	return f.unpack(batch.Images, arrived)
}

func (f *fakeStore) unpack(images []store.Image, arrived store.Digests) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, each := range images {
		var manifest ocispec.Manifest
		if err := json.Unmarshal(each.Manifest, &manifest); err != nil {
			return err
		}
		for position, chain := range each.Chains {
			if !f.state.Chains[chain] && !arrived[manifest.Layers[position].Digest] {
				return store.ErrLayerMissing
			}
			f.state.Chains[chain] = true
		}
	}
	return nil
}

func (f *fakeStore) Tag(_ context.Context, images []store.Image) error {
	if err := f.beforeTag(); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, each := range images {
		f.state.Names[each.Name] = each.ID
	}
	f.afterTag()
	return nil
}

func (f *fakeStore) Names(context.Context) ([]string, error) {
	return slices.Collect(maps.Keys(f.state.Names)), nil
}

func (f *fakeStore) Remove(_ context.Context, names []string) error {
	for _, name := range names {
		delete(f.state.Names, name)
	}
	return nil
}

func (f *fakeStore) PruneMarks(context.Context) ([]store.PruneMark, error) {
	isRemoved := func(mark store.PruneMark) bool { return slices.Contains(f.removed, mark) }
	return slices.DeleteFunc(f.marks(), isRemoved), nil
}

func (f *fakeStore) RemovePruneMark(_ context.Context, mark store.PruneMark) error {
	f.removed = append(f.removed, mark)
	return nil
}

// loaderOf returns a Loader for a cluster with a node for each store.
func loaderOf(t *testing.T, stores ...*fakeStore) *Loader {
	t.Helper()
	detected := &detect.Cluster{}
	for i := range stores {
		platform := ocispec.Platform{OS: "linux", Architecture: "amd64"}
		detected.Nodes = append(detected.Nodes, detect.Node{Name: string(rune('a' + i)), Platform: platform})
	}
	loader, err := Connect(t.Context(), detected, Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(loader.Close)
	loader.acquire = func(_ context.Context, node *access.Node) (connection, error) {
		fake := stores[slices.Index(loader.cluster.Nodes, node)]
		return connection{conn: &access.Conn{}, store: fake, release: func() {}}, nil
	}
	return loader
}

// send returns the image's target on each node.
func send(t *testing.T, loader *Loader, source *image.Image) []*target {
	t.Helper()
	var targets []*target
	for _, node := range loader.cluster.Nodes {
		targets = append(targets, newTarget(node, source, 0, nil))
	}
	loader.transfer(t.Context(), targets)
	return targets
}

// mustSend returns the image's target on the first node.
func mustSend(t *testing.T, loader *Loader, source *image.Image) *target {
	t.Helper()
	targets := send(t, loader, source)
	for _, each := range targets {
		if !each.hasSucceeded() {
			t.Fatalf("got %+v, %v", each.report, each.err)
		}
	}
	return targets[0]
}

const appName = "docker.io/library/app:dev"

func app(t *testing.T, layers ...string) *image.Image {
	t.Helper()
	return imageNamed(t, appName, layers...)
}

func imageNamed(t *testing.T, name string, layers ...string) *image.Image {
	t.Helper()
	file := imagetest.Save(t, imagetest.Archive(name, layers...).Tar())
	set, err := image.Open(t.Context(), image.Options{}, image.Source{From: file})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(set.Close)
	return set.Images[0]
}
