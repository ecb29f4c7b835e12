package loaders

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/noderuntime"
	"github.com/devload/devload/internal/driver/ociarchive"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// fakeRuntime has the habits of containerd's local import: it names first, and keeps the name on failure.
type fakeRuntime struct {
	noderuntime.Holdings
	received int
	marks    func() []noderuntime.PruneMark
	removed  []noderuntime.PruneMark
	// beforeImport and afterName cause faults at moments that a real node cannot be stopped at.
	beforeImport func(context.Context) error
	beforeName   func() error
	afterName    func()
}

func newFakeRuntime() *fakeRuntime {
	return &fakeRuntime{
		Holdings:     noderuntime.Holdings{Names: map[string]digest.Digest{}, Chains: noderuntime.Digests{}},
		beforeName:   func() error { return nil },
		marks:        func() []noderuntime.PruneMark { return nil },
		beforeImport: func(context.Context) error { return nil }, afterName: func() {},
	}
}

func (f *fakeRuntime) Survey(context.Context, []noderuntime.Wanted) (noderuntime.Holdings, error) {
	return noderuntime.Holdings{Names: maps.Clone(f.Names), Chains: maps.Clone(f.Chains)}, nil
}

func (*fakeRuntime) Blobs(context.Context) (noderuntime.Digests, error) { return nil, nil }
func (*fakeRuntime) Close()                                             {}

func (f *fakeRuntime) Import(ctx context.Context, archive ociarchive.Archive) error {
	arrived := noderuntime.Digests{}
	for _, layer := range archive.Layers {
		if err := layer.Copy(io.Discard); err != nil {
			return err
		}
		arrived[layer.Digest] = true
		f.received++
	}
	f.name(archive.Images)
	if err := f.beforeImport(ctx); err != nil {
		return err
	}
	for _, each := range archive.Images {
		var manifest ocispec.Manifest
		var config ocispec.Image
		_, _ = json.Unmarshal(each.Manifest, &manifest), json.Unmarshal(each.Config, &config)
		for position, chain := range chainIDs(config.RootFS.DiffIDs) {
			if !f.Chains[chain] && !arrived[manifest.Layers[position].Digest] {
				return noderuntime.ErrLayerMissing
			}
			f.Chains[chain] = true
		}
	}
	return nil
}

func (f *fakeRuntime) name(images []ociarchive.Image) {
	for _, each := range images {
		f.Names[each.Name] = digest.FromBytes(each.Config)
	}
}

func (f *fakeRuntime) Name(_ context.Context, images []ociarchive.Image) error {
	if err := f.beforeName(); err != nil {
		return err
	}
	f.name(images)
	f.afterName()
	return nil
}

func (f *fakeRuntime) Records(context.Context) (records []noderuntime.Record, _ error) {
	for name := range f.Names {
		records = append(records, noderuntime.Record{Name: name})
	}
	return records, nil
}

func (f *fakeRuntime) Remove(_ context.Context, names []string) error {
	for _, name := range names {
		delete(f.Names, name)
	}
	return nil
}

func (f *fakeRuntime) PruneMarks(context.Context) ([]noderuntime.PruneMark, error) {
	return slices.DeleteFunc(f.marks(), func(mark noderuntime.PruneMark) bool { return slices.Contains(f.removed, mark) }), nil
}

func (*fakeRuntime) AddPruneMark(context.Context, noderuntime.PruneMark) error { return nil }

func (f *fakeRuntime) RemovePruneMark(_ context.Context, mark noderuntime.PruneMark) error {
	f.removed = append(f.removed, mark)
	return nil
}

func fakeLoader(runtimes ...*fakeRuntime) *Loader {
	l := &Loader{cluster: &detect.Cluster{}, options: Options{StallTimeout: time.Minute}}
	for i, runtime := range runtimes {
		described := detect.Node{Name: string(rune('a' + i)), Platform: ocispec.Platform{OS: "linux", Architecture: "amd64"}}
		l.nodes = append(l.nodes, &node{Node: described, loader: l, runtime: runtime})
	}
	return l
}

const appName = "docker.io/library/app:dev"

func app(t *testing.T, layers ...string) []*image.Image {
	t.Helper()
	set, err := image.Open(t.Context(), image.Options{}, image.Source{From: imagetest.Save(t, imagetest.Archive(appName, layers...).Tar())})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(set.Close)
	return set.Images
}
