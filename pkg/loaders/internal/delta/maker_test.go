package delta

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/devload/devload/internal/format/layertar"
	"github.com/devload/devload/internal/testkit/imagetest"
)

// deltaFor makes a delta for the top layer, of which the index knows the earlier version.
func deltaFor(t *testing.T, index *Index, before, after [][]byte) (*layertar.Delta, error) {
	t.Helper()
	maker, closeImage := newMaker(t, index, t.TempDir(), after)
	t.Cleanup(closeImage)
	t.Cleanup(maker.Close)
	defer maker.Finish()
	return maker.Make(t.Context(), diffIDsOf(before), io.Discard)
}

func indexOf(t *testing.T, layer []byte) *Index {
	t.Helper()
	index := emptyIndex(t)
	check(t, index.Add(blobOf(layer), true))
	return index
}

func namesIn(t *testing.T, made *layertar.Delta) []string {
	t.Helper()
	var names []string
	archive := tar.NewReader(bytes.NewReader(tarOf(t, made)))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return names
		}
		check(t, err)
		names = append(names, header.Name)
	}
}

func TestDeltaHoldsOnlyWhatHasChanged(t *testing.T) {
	lower := imagetest.Files{"file2": []byte("hidden")}.Tar()
	files := manyFiles()
	before := [][]byte{lower, files.Tar()}
	files["file1"] = []byte("content X") // It keeps its size and its time.
	files["new"] = nil

	made, err := deltaFor(t, indexOf(t, before[1]), before, [][]byte{lower, files.Tar()})
	check(t, err)
	want := []string{"file1", "new"}
	if got := namesIn(t, made); !slices.Equal(got, want) || made.Files != len(want) {
		t.Errorf("the delta has %d files, %q, want %q", made.Files, got, want)
	}
}

func TestLargeFileThatKeepsItsSizeAndTimeIsADelta(t *testing.T) {
	files := imagetest.Files{"ballast": make([]byte, 8<<20), "large": make([]byte, 1<<20+1)}
	before := files.Tar()
	files["large"][1<<20] = 1

	made, err := deltaFor(t, indexOf(t, before), [][]byte{before}, [][]byte{files.Tar()})
	check(t, err)
	if !bytes.Contains(tarOf(t, made), files["large"]) {
		t.Errorf("the delta of %q lacks the new content", namesIn(t, made))
	}
}

func TestComparisonGivesUpEarlyIfEverythingHasChanged(t *testing.T) {
	before, after := imagetest.Files{}, imagetest.Files{}
	for i := range 4000 {
		before[fmt.Sprint(i)], after[fmt.Sprint(i)] = make([]byte, 20_000), make([]byte, 20_001)
	}
	earlier, err := layertar.List(blobOf(before.Tar()))
	check(t, err)
	var stash layertar.Stash
	defer stash.Close()
	blob := blobOf(after.Tar())

	_, err = layertar.Compare(blob, earlier, &stash, earlier.Weight/basePerDelta)
	unread, _ := io.Copy(io.Discard, blob)
	if !errors.Is(err, layertar.ErrTooDifferent) || unread < blob.Size/5*4 {
		t.Errorf("got %v with %d of %d bytes unread, want it to give up in the first fifth", err, unread, blob.Size)
	}
}

func TestProgramThatIsBuiltAgainIsNotRead(t *testing.T) {
	program := bytes.Repeat([]byte("code"), 1<<20)
	before := imagetest.Gzip(imagetest.Files{"app": program}.Tar())
	plain := imagetest.Files{"app": program}.Tar()
	index := emptyIndex(t)
	blob := blobOf(plain)
	blob.Reader, blob.Size = bytes.NewReader(before), int64(len(before))
	check(t, index.Add(blob, true))

	rebuilt := imagetest.Files{"app": append(program, 1)}.Tar()
	if _, err := deltaFor(t, index, [][]byte{plain}, [][]byte{rebuilt}); !errors.Is(err, errOneFile) {
		t.Errorf("got %v, want %v", err, errOneFile)
	}
	// Another kind of layer in its place must be listed, or it would never become a base.
	other := manyFiles()
	other["app"] = []byte(strings.Repeat("x", 50<<20))
	if _, err := deltaFor(t, index, [][]byte{plain}, [][]byte{other.Tar()}); !errors.Is(err, layertar.ErrTooDifferent) {
		t.Errorf("got %v, want %v", err, layertar.ErrTooDifferent)
	}
}

func TestDamagedLayerGivesNoList(t *testing.T) {
	layer := manyFiles().Tar()
	earlier, err := layertar.List(blobOf(layer))
	check(t, err)
	// The last of these is in the padding after the archive's end.
	for _, offset := range []int{0, 512, 513, len(layer) / 2, len(layer) - 1} {
		damaged := slices.Clone(layer)
		damaged[offset]++
		for name, content := range map[string][]byte{"changed": damaged, "cut": layer[:offset]} {
			blob := blobOf(layer)
			blob.Reader = bytes.NewReader(content)
			var stash layertar.Stash
			if _, err := layertar.Compare(blob, earlier, &stash, earlier.Weight); err == nil {
				t.Errorf("a layer that is %s at %d was listed", name, offset)
			}
			stash.Close()
		}
	}
}

func TestDamagedIndexGivesNoDelta(t *testing.T) {
	files := manyFiles()
	before := files.Tar()
	files["file1"] = []byte("edited")
	after := files.Tar()
	index := indexOf(t, before)
	check(t, index.Add(blobOf(after), true))
	path := find(listName(blobOf(before).DiffID))
	sound, err := os.ReadFile(path)
	check(t, err)
	ofAnotherLayer, err := os.ReadFile(find(listName(blobOf(after).DiffID)))
	check(t, err)

	damages := [][]byte{nil, sound[:len(sound)-1], append(slices.Clone(sound), 0), ofAnotherLayer}
	for offset := 0; offset < len(sound); offset += 97 {
		damaged := slices.Clone(sound)
		damaged[offset]++
		damages = append(damages, damaged)
	}
	for i, damaged := range damages {
		check(t, os.WriteFile(path, damaged, 0o600))
		if _, err := deltaFor(t, index, [][]byte{before}, [][]byte{after}); err == nil {
			t.Errorf("damage %d gave a delta", i)
		}
		if index.HasList(blobOf(before).DiffID) {
			t.Errorf("damage %d is still in the index, so the layer would never be listed again", i)
		}
	}
	check(t, os.WriteFile(path, sound, 0o600))
	_, err = deltaFor(t, index, [][]byte{before}, [][]byte{after})
	check(t, err)
}

func TestLayerWithNoEndMarkerIsListed(t *testing.T) {
	layer := manyFiles().Tar()
	_, err := layertar.List(blobOf(layer[:len(layer)-1024]))
	check(t, err)
}

func TestLayerThatCannotBeListedIsReadOnce(t *testing.T) {
	bottom, lower := imagetest.Layer("one"), imagetest.Files{"folder/with/no/entry": nil}.Tar()
	files := manyFiles()
	before := [][]byte{bottom, lower, files.Tar()}
	index := indexOf(t, before[2])
	check(t, index.Add(blobOf(bottom), false))
	var reads [2]bytes.Buffer
	for i := range reads {
		maker, closeImage := newMaker(t, index, t.TempDir(), [][]byte{imagetest.Layer("two"), lower, before[2]})
		_, err := maker.Make(t.Context(), diffIDsOf(before), &reads[i])
		if err == nil || !strings.Contains(err.Error(), "comes without its folder") {
			t.Errorf("got %v, want a refusal about the lower layer", err)
		}
		maker.Finish()
		closeImage()
	}
	if spared := reads[0].Len() - reads[1].Len(); spared != len(imagetest.Gzip(lower)) {
		t.Errorf("the second comparison read %d bytes less, want all of the lower layer", spared)
	}
}
