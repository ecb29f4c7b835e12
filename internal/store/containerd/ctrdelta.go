package containerd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/store"
)

// ctr cannot apply a blob to a snapshot. So a delta travels as the top layer of a short-lived image, its carrier.
// An empty snapshot on top of the carrier is then committed under the wanted chain ID.

// rootLabel keeps a snapshot from the garbage collector for ever. ctr puts it on each snapshot that it makes.
const rootLabel = "containerd.io/gc.root"

// ctrTransaction adds deltas and copies to a transaction that imports.
type ctrTransaction struct {
	store.Transaction
	ctr    *Ctr
	drafts *ctrDrafts

	carrierNames []string
	hasApplied   bool
}

// Commit implements store.Transaction.
func (t *ctrTransaction) Commit(ctx context.Context, batch store.Batch) error {
	if len(batch.Deltas) > 0 {
		if err := t.applyDeltas(ctx, batch.Deltas); err != nil {
			return fmt.Errorf("%w: %w", store.ErrDeltaFailed, err)
		}
		t.hasApplied = true
	}
	if err := makeCopies(ctx, t.drafts, batch.Copies); err != nil {
		return err
	}
	// The drafts go before the name moves, so that after a kill the next load has work here, and removes them.
	defer t.drafts.remove(ctx)
	return t.Transaction.Commit(ctx, batch)
}

func (t *ctrTransaction) applyDeltas(ctx context.Context, deltas []store.Delta) error {
	c := t.ctr
	var archive ociarchive.Archive
	var scripts []shell.Script
	for _, delta := range deltas {
		carrier, err := carrierOf(delta)
		if err != nil {
			return err
		}
		archive.Images = append(archive.Images, carrier)
		archive.Layers = append(archive.Layers, delta.Blob)
		scripts = append(scripts, c.commitDelta(delta, carrier.Name)...)
		// CRI adds a name that is the image's ID.
		t.carrierNames = append(t.carrierNames, carrier.Name, digest.FromBytes(carrier.Config).String())
	}
	if err := c.importArchive(ctx, deltaStep, archive, "--snapshotter", c.snapshotter); err != nil {
		return err
	}
	// It is one script, so that it ends with no root label even if devload is killed.
	_, err := c.run(ctx, deltaStep, inTurn(scripts))
	return err
}

// commitDelta makes the delta's snapshot.
// The carrier keeps the snapshot from the collector until the wanted image refers to it.
func (c *Ctr) commitDelta(delta store.Delta, carrier string) []shell.Script {
	chain := delta.Chain.String()
	carrierTop := identity.ChainID(carrierLayers(delta)).String()
	relabel := []string{"label", chain, rootLabel + "="}
	for key, value := range deltaLabels(delta, c.snapshotter) {
		relabel = append(relabel, key+"="+value)
	}
	return []shell.Script{
		c.script("images", "label", carrier, snapshotReference+c.snapshotter+"="+chain),
		c.snapshots("prepare", draftKey(carrier), carrierTop),
		c.snapshots("commit", chain, draftKey(carrier)),
		c.snapshots(relabel...),
	}
}

// End implements store.Transaction. If the node is out of reach, a prune removes the carriers.
func (t *ctrTransaction) End(ctx context.Context) {
	t.Transaction.End(ctx)
	t.drafts.remove(ctx)
	switch {
	case len(t.carrierNames) == 0:
	case t.hasApplied:
		args := append([]string{"images", "rm", "--"}, t.carrierNames...)
		_, _ = t.ctr.run(ctx, removeStep, t.ctr.script(args...))
	default:
		_ = t.ctr.Remove(ctx, t.carrierNames)
	}
}

// releaseSnapshots takes away the root labels that a failed commitDelta may have left for the carriers among the names.
func (c *Ctr) releaseSnapshots(ctx context.Context, names []string) error {
	for _, name := range names {
		if !store.IsDeltaCarrier(name) {
			continue
		}
		// At most one of the two snapshots exists.
		script := c.snapshots("rm", draftKey(name)) + " || " + c.snapshots("label", chainOf(name), rootLabel+"=")
		_, err := c.run(ctx, removeStep, script+" || true")
		if err != nil {
			return err
		}
	}
	return nil
}

// carrierName contains the chain ID, so that a later prune knows which snapshots a killed load may have left.
func carrierName(chain digest.Digest) string {
	return store.DeltaCarrierPrefix + chain.Encoded() + "-" + rand.Text()
}

func chainOf(carrier string) string {
	encoded, _, _ := strings.Cut(strings.TrimPrefix(carrier, store.DeltaCarrierPrefix), "-")
	return digest.NewDigestFromEncoded(digest.SHA256, encoded).String()
}

// draftKey names the snapshot until it is committed.
func draftKey(carrier string) string {
	return "devload-patch-" + strings.TrimPrefix(carrier, store.DeltaCarrierPrefix)
}

func carrierLayers(delta store.Delta) []digest.Digest {
	return append(slices.Clone(delta.Base), delta.DiffID)
}

func carrierOf(delta store.Delta) (ociarchive.Image, error) {
	name := carrierName(delta.Chain)
	config, configErr := json.Marshal(ocispec.Image{
		Author:   name, // Two loads of one delta must not share an image ID.
		Platform: ocispec.Platform{OS: "linux", Architecture: "unknown"},
		RootFS:   ocispec.RootFS{Type: "layers", DiffIDs: carrierLayers(delta)},
	})
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config: ocispec.Descriptor{
			MediaType: ocispec.MediaTypeImageConfig, Digest: digest.FromBytes(config), Size: int64(len(config)),
		},
	}
	// The node has these layers unpacked, so it never looks for their blobs.
	for _, diffID := range delta.Base {
		placeholder := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: diffID}
		manifest.Layers = append(manifest.Layers, placeholder)
	}
	manifest.Layers = append(manifest.Layers, delta.Descriptor())
	encoded, manifestErr := json.Marshal(manifest)
	carrier := ociarchive.Image{Name: name, MediaType: manifest.MediaType, Manifest: encoded, Config: config}
	return carrier, errors.Join(configErr, manifestErr)
}
