package delta

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/devload/devload/internal/testkit/layertest"
)

// compareLaterLayers unpacks each later layer on both stacks. It must give the same folders, or fail on both.
// Only overlayfs needs this, since the other snapshotters unpack a layer into the tree itself.
func compareLaterLayers(t *testing.T, folder string, withDelta, whole, later [][]byte) error {
	t.Helper()
	got, want := unpackEachOn(t, folder, withDelta, later), unpackEachOn(t, folder, whole, later)
	for i := range got {
		if differences := got[i].Differences(want[i]); differences != "" {
			return fmt.Errorf("a later layer with only %q differs:\n%s", pathsIn(t, later[i]), differences)
		}
	}
	return nil
}

// unpackEachOn returns each later layer's own snapshot. It returns none if the stack cannot be unpacked.
func unpackEachOn(t *testing.T, folder string, layers, later [][]byte) []layertest.Tree {
	t.Helper()
	stack := filepath.Join(folder, "stack")
	defer func() { check(t, os.RemoveAll(stack)) }()
	lower, err := unpackSnapshots(t, stack, layers)
	if err != nil {
		return nil
	}
	var trees []layertest.Tree
	for i, layer := range later {
		upper := filepath.Join(stack, fmt.Sprint("later", i))
		if applyOnSnapshots(t, upper, layer, lower) != nil {
			trees = append(trees, layertest.Tree{"": "cannot be unpacked"})
			continue
		}
		tree, err := layertest.ReadTree(upper)
		check(t, err)
		trees = append(trees, tree)
	}
	return trees
}

// checkNothingIsRemoved wants no whiteout in the delta, and nothing in a layer below it that the image has dropped.
func checkNothingIsRemoved(t *testing.T, before, after [][]byte, made []byte) error {
	t.Helper()
	for _, at := range pathsIn(t, made) {
		if strings.HasPrefix(path.Base(at), ".wh.") {
			return fmt.Errorf("the delta has %q", at)
		}
	}
	for position, layer := range before {
		kept := map[string]bool{}
		for _, at := range pathsIn(t, after[position]) {
			kept[at] = true
		}
		for _, at := range pathsIn(t, layer) {
			if !kept[at] {
				return fmt.Errorf("%q has gone from layer %d, but stays on the node", at, position+1)
			}
		}
	}
	return nil
}

func pathsIn(t *testing.T, layer []byte) (paths []string) {
	t.Helper()
	archive := tar.NewReader(bytes.NewReader(layer))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return paths
		}
		check(t, err)
		paths = append(paths, path.Clean("/"+header.Name))
	}
}
