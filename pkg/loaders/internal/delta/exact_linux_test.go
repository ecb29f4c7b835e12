package delta

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/pkg/archive"
	"golang.org/x/sys/unix"

	"github.com/devload/devload/internal/format/layertar"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/internal/testkit/layertest"
)

var (
	caseCount = flag.Uint64("cases", 200, "the number of random pairs of images")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first pair")
)

var isRoot = os.Geteuid() == 0

// TestTreeAfterADeltaEqualsTheUnpackedLayer has containerd's own code unpack both sides.
func TestTreeAfterADeltaEqualsTheUnpackedLayer(t *testing.T) {
	emptyIndex(t)
	snapshotters := map[string]snapshotter{"native": unpackAsNative}
	if err := tryOverlay(t); err == nil {
		snapshotters["overlayfs"] = unpackAsOverlay
	} else {
		t.Log("overlayfs is left out:", err)
	}
	var counted tally
	folder := t.TempDir()
	for seed := *firstSeed; seed < *firstSeed+*caseCount && !t.Failed(); seed++ {
		pair := layertest.Draw(seed, layertest.Options{Privileged: isRoot})
		for position, made := range deltasFor(t, folder, pair, seed%2 == 0, &counted) {
			before, whole := pair.Before[:position+1], pair.After[:position+1]
			failures := map[string]error{"removals": checkNothingIsRemoved(t, before, whole, made)}
			for name, unpack := range snapshotters {
				failures[name] = compareWithWhole(t, unpack, folder, pair, position, made)
			}
			if snapshotters["overlayfs"] != nil && failures["overlayfs"] == nil {
				withDelta := append(slices.Clone(before), made)
				failures["later layers"] = compareLaterLayers(t, folder, withDelta, whole, pair.Later)
			}
			for name, err := range failures {
				if err != nil {
					t.Errorf("seed %d, layer %d, %s: %v", seed, position+1, name, err)
				}
			}
		}
	}
	t.Logf("%d pairs gave %d deltas and %d refusals", *caseCount, counted.deltas, counted.refusals)
	if *caseCount > 100 && counted.deltas < counted.refusals {
		t.Error("too few layers got a delta")
	}
}

type tally struct{ deltas, refusals int }

// deltasFor returns the tar of a delta for each snapshot that differs, by position. It ignores whether they pay.
func deltasFor(t *testing.T, folder string, pair layertest.Pair, knowsShared bool, counted *tally) map[int][]byte {
	t.Helper()
	maker, closeImage := newMaker(t, &Index{ReadOnly: true}, folder, pair.After)
	defer closeImage()
	defer maker.Finish()
	for position, layer := range pair.Before {
		if knowsShared || !bytes.Equal(layer, pair.After[position]) {
			addList(t, maker, layer)
		}
	}
	deltas := map[int][]byte{}
	for position := range pair.Before {
		base := Base(diffIDsOf(pair.Before[:position+1]))
		if slices.Equal(base, diffIDsOf(pair.After[:position+1])) {
			continue
		}
		c := &comparison{Maker: maker, base: base, limit: 1 << 30, progress: io.Discard}
		made, err := c.run(t.Context())
		_, isRefusal := errors.AsType[layertar.Refusal](err)
		if isRefusal || errors.Is(err, errNotListed) {
			counted.refusals++
			continue
		}
		check(t, err)
		counted.deltas++
		deltas[position] = tarOf(t, made)
		made.Close()
	}
	return deltas
}

// addList gives the maker what the index would, unless the layer is one that cannot be listed.
func addList(t *testing.T, to *Maker, layer []byte) {
	t.Helper()
	listed, err := layertar.List(blobOf(layer))
	if _, isRefusal := errors.AsType[layertar.Refusal](err); isRefusal {
		return
	}
	check(t, err)
	encoded, err := listed.Encode()
	check(t, err)
	to.lists[listed.DiffID], err = layertar.Decode(listed.DiffID, encoded)
	check(t, err)
}

// compareWithWhole compares the delta's snapshot with the unpacked one, and then both with the next layer on top.
func compareWithWhole(
	t *testing.T, unpack snapshotter, folder string, pair layertest.Pair, position int, made []byte,
) error {
	t.Helper()
	withDelta := append(slices.Clone(pair.Before[:position+1]), made)
	whole := slices.Clone(pair.After[:position+1])
	if err := compareStacks(t, unpack, folder, withDelta, whole); err != nil {
		if _, baseErr := treeOf(t, unpack, folder, pair.Before[:position+1]); baseErr != nil {
			return nil //nolint:nilerr // No node can have this base.
		}
		return err
	}
	if position+1 == len(pair.After) {
		return nil
	}
	next := pair.After[position+1]
	return compareStacks(t, unpack, folder, append(withDelta, next), append(whole, next))
}

func compareStacks(t *testing.T, unpack snapshotter, folder string, withDelta, whole [][]byte) error {
	t.Helper()
	got, deltaErr := treeOf(t, unpack, folder, withDelta)
	want, wholeErr := treeOf(t, unpack, folder, whole)
	if deltaErr != nil && wholeErr != nil {
		return nil //nolint:nilerr // No node can have this image.
	}
	if deltaErr != nil || wholeErr != nil {
		return errors.New(fmt.Sprint("the delta gives the error ", deltaErr, ", and the layer ", wholeErr))
	}
	if differences := got.Differences(want); differences != "" {
		return errors.New("the trees differ:\n" + differences)
	}
	return nil
}

func treeOf(t *testing.T, unpack snapshotter, folder string, layers [][]byte) (layertest.Tree, error) {
	t.Helper()
	stack := filepath.Join(folder, "stack")
	defer func() { check(t, os.RemoveAll(stack)) }()
	return unpack(t, stack, layers)
}

// snapshotter unpacks layers in a new folder, as core/diff/apply of containerd does for that snapshotter.
type snapshotter func(t *testing.T, folder string, layers [][]byte) (layertest.Tree, error)

func apply(t *testing.T, folder string, layer []byte, options ...archive.ApplyOpt) error {
	t.Helper()
	check(t, os.MkdirAll(folder, 0o755))
	if !isRoot {
		options = append(options, archive.WithNoSameOwner())
	}
	_, err := archive.Apply(t.Context(), folder, bytes.NewReader(layer), options...)
	return err
}

func unpackAsNative(t *testing.T, folder string, layers [][]byte) (layertest.Tree, error) {
	t.Helper()
	for _, layer := range layers {
		if err := apply(t, folder, layer); err != nil {
			return nil, err
		}
	}
	return layertest.ReadTree(folder)
}

// applyOnSnapshots unpacks a layer for overlayfs. The lower snapshots are given from the top down.
func applyOnSnapshots(t *testing.T, upper string, layer []byte, lower []string) error {
	t.Helper()
	if len(lower) == 0 {
		return apply(t, upper, layer)
	}
	asOverlay := archive.WithConvertWhiteout(archive.OverlayConvertWhiteout)
	return apply(t, upper, layer, asOverlay, archive.WithParents(lower))
}

// unpackSnapshots returns the folder of each layer, the top one first.
func unpackSnapshots(t *testing.T, folder string, layers [][]byte) (lower []string, _ error) {
	t.Helper()
	for position, layer := range layers {
		upper := filepath.Join(folder, fmt.Sprint(position))
		if err := applyOnSnapshots(t, upper, layer, lower); err != nil {
			return nil, err
		}
		lower = slices.Insert(lower, 0, upper)
	}
	return lower, nil
}

func unpackAsOverlay(t *testing.T, folder string, layers [][]byte) (layertest.Tree, error) {
	t.Helper()
	lower, err := unpackSnapshots(t, folder, layers)
	if err != nil {
		return nil, err
	}
	// The empty folder stands for the container's own layer.
	root := filepath.Join(folder, "root")
	check(t, os.Mkdir(root, 0o755))
	if err := unix.Mount("overlay", root, "overlay", 0, "lowerdir="+root+":"+strings.Join(lower, ":")); err != nil {
		return nil, err
	}
	defer func() { check(t, unix.Unmount(root, 0)) }()
	return layertest.ReadTree(root)
}

// tryOverlay fails without root, and in a temporary folder that is on overlayfs itself.
func tryOverlay(t *testing.T) error {
	t.Helper()
	layers := [][]byte{imagetest.Layer("hidden"), imagetest.Files{".wh.file": nil}.Tar()}
	_, err := unpackAsOverlay(t, t.TempDir(), layers)
	return err
}
