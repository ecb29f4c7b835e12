package contract

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"

	"github.com/devload/devload/internal/cache"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/loaders"
)

// largeApp is an image whose message lies in a layer that is large enough for a delta.
// The tests share one index, so each has a repository and layers of its own.
type largeApp struct {
	name         string
	dependencies imagetest.Files
}

const dependenciesSize = 2 << 20

func newLargeApp() largeApp {
	// Noise keeps the layer large when it is compressed.
	noise := make([]byte, dependenciesSize)
	_, _ = rand.Read(noise[:dependenciesSize/16]) // It never fails.
	return largeApp{name: strings.ToLower(rand.Text()) + ":dev", dependencies: imagetest.Files{"dependencies": noise}}
}

// layer returns the large layer.
func (a largeApp) layer(message string) []byte {
	files := maps.Clone(a.dependencies)
	files["file"] = []byte(message)
	return files.Tar()
}

// layers are a small base, the large layer, and any above.
func (a largeApp) layers(message string, above ...[]byte) [][]byte {
	return slices.Concat([][]byte{imagetest.Layer(baseLayer), a.layer(message)}, above)
}

func (a largeApp) build(message string, above ...[]byte) imagetest.Files {
	return a.of(a.layers(message, above...)...)
}

func (a largeApp) of(layers ...[]byte) imagetest.Files {
	files := imagetest.Files{}
	return files.Layout(imagetest.Named(a.name, files.ImageOfTars("amd64", layers...)))
}

// renewedLayer has many small files and the message, all with one time.
func renewedLayer(t *testing.T, app largeApp, at time.Time, message string) []byte {
	t.Helper()
	var packed bytes.Buffer
	layer := tar.NewWriter(&packed)
	add := func(name string, content []byte) {
		check(t, layer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, ModTime: at, Size: int64(len(content))}))
		_, err := layer.Write(content)
		check(t, err)
	}
	for i := range 500 {
		add(fmt.Sprint("dependency", i), app.dependencies["dependencies"][100*i:][:100])
	}
	add("file", []byte(message))
	check(t, layer.Close())
	return packed.Bytes()
}

func chainOf(layers [][]byte) string {
	var diffIDs []digest.Digest
	for _, layer := range layers {
		diffIDs = append(diffIDs, digest.FromBytes(layer))
	}
	return identity.ChainID(diffIDs).String()
}

// listOf is the path of what the index knows of a layer.
func listOf(t *testing.T, layer []byte) string {
	t.Helper()
	place, err := cache.Usual()
	check(t, err)
	return place.Join("layers-v1", digest.FromBytes(layer).Encoded()+".list")
}

// mustLoadDeltas loads an image, and checks how many layers each node got as deltas, and how many whole.
func (c *cluster) mustLoadDeltas(t *testing.T, files imagetest.Files, deltas, whole int) loaders.ImageReport {
	t.Helper()
	report := c.mustLoad(t, files, loaders.Loaded, whole)
	for _, each := range report.Nodes {
		if each.LayersPatched != deltas {
			t.Errorf("got %+v, want %d deltas", each, deltas)
		}
	}
	return report
}

// parents returns the parent of each snapshot, after the collector has run.
func (n node) parents(t *testing.T) map[string]string {
	t.Helper()
	n.SyncCRI(t.Context())
	check(t, n.CollectGarbage(t.Context()))
	snapshots, err := n.Snapshots(t.Context())
	check(t, err)
	parents := map[string]string{}
	for _, snapshot := range snapshots {
		parents[snapshot.Name] = snapshot.Parent
	}
	return parents
}

// notes collects what -v would print, and the warnings.
type notes struct{ strings.Builder }

// listen returns a context whose events are collected.
func (n *notes) listen(ctx context.Context) context.Context {
	return event.Listen(ctx, func(e event.Event) {
		if e.Kind == event.Detail || e.Kind == event.Warning {
			n.WriteString(e.Text + "\n")
		}
	})
}

// mustSendWhole loads an image whose large layer has changed, and checks that it goes whole for this reason.
func (c *cluster) mustSendWhole(t *testing.T, files imagetest.Files, reason string) {
	t.Helper()
	var said notes
	report, err := loaders.Load(said.listen(t.Context()), c.detected, open(t, files), loaders.Options{})
	check(t, err)
	got := report.Images[0].Nodes[0]
	if got.LayersPatched != 0 || got.LayersSent == 0 || !strings.Contains(said.String(), reason) {
		t.Errorf("got %+v and these notes, want a whole layer because of %q:\n%s", got, reason, &said)
	}
}
