package delta

import (
	"archive/tar"
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"
)

// layerOf has enough files for a delta to pay, and then these: "folder/", "link>target" or "file".
func layerOf(t *testing.T, entries string) []byte {
	t.Helper()
	const endMarker = 1024
	ballast := manyFiles().Tar()
	packed := bytes.NewBuffer(ballast[:len(ballast)-endMarker])
	layer := tar.NewWriter(packed)
	for each := range strings.FieldsSeq(entries) {
		header := &tar.Header{Name: each, Mode: 0o755} // The tar writer treats a name with a final slash as a folder.
		if name, target, isLink := strings.Cut(each, ">"); isLink {
			header.Name, header.Typeflag, header.Linkname = name, tar.TypeSymlink, target
		}
		check(t, layer.WriteHeader(header))
	}
	check(t, layer.Close())
	return packed.Bytes()
}

func TestDeltaOnlyAddsAndChanges(t *testing.T) {
	// A bar separates the layers. An empty reason means that there is a delta.
	for _, test := range []struct{ before, after, reason string }{
		{"a/ a/.env", "a/", `"a/.env" has been removed`},
		{"a/ a/lib/ a/lib/x", "a/", `"a/lib" has been removed`},
		{"a/", "a/ a/.wh.x", `"a/x" has been removed`},
		{"", "a/ a/.wh.x", `"a/x" has been removed`},
		{".env | .wh..env", "| .wh..env", `".env" has been removed`},
		{".env | .env", "| .env", `".env" has been removed`},
		{".wh.a", "", `it no longer removes "a"`},
		{".wh.a", "a", `it no longer removes "a"`},
		{"a/", "a", "another type of file"},
		{"a", "a/", "another type of file"},
		{"a", "a>b", "another type of file"},
		{"a/ |", "a/ b | a", "another type of file"},
		{"a/", "a/ a/.wh..wh..opq", "in only one of the builds"},
		{"a/ a/.wh..wh..opq", "a/", "in only one of the builds"},
		{"", "a/ a/.wh..wh..opq", "in only one of the builds"},
		{"a/ | .wh.a", "a/ a/new/ | .wh.a", ""},
		{"a/ | a/ a/.wh..wh..opq", "a/ a/new/ | a/ a/.wh..wh..opq", `could be unpacked differently in "a/new"`},
		{".wh.a | | a/", ".wh.a b | a | a/", `could be unpacked differently in "a"`},
		{"a/ link>a", "a/ a/new/ link>a", `could be unpacked differently in "link/new"`},
		{"a b link>a", "a b link>b", ""},
		{"loop>. self>self", "loop>. self>self outside>/usr/bin/sh", ""},
		{"a/", "a/ a/new/ a/new/x link>a/new/x outside>/usr/bin/sh", ""},
		{".wh.gone a/ a/.wh..wh..opq", ".wh.gone a/ a/.wh..wh..opq a/new", ""},
	} {
		index := emptyIndex(t)
		var before, after [][]byte
		for entries := range strings.SplitSeq(test.before, "|") {
			before = append(before, layerOf(t, entries))
			check(t, index.Add(blobOf(before[len(before)-1]), false))
		}
		for entries := range strings.SplitSeq(test.after, "|") {
			after = append(after, layerOf(t, entries))
		}
		_, err := deltaFor(t, index, before, after)
		if (err == nil) != (test.reason == "") || err != nil && !strings.Contains(err.Error(), test.reason) {
			t.Errorf("from %q to %q: got the reason %v, want %q", test.before, test.after, err, test.reason)
		}
	}
}

// The list in testdata was stored by the first release.
func TestReleasedListIsStillABase(t *testing.T) {
	const entries = ".wh.gone a/ a/.wh..wh..opq a/file link>a/file"
	before := layerOf(t, entries)
	stored, err := os.ReadFile("testdata/released.list")
	check(t, err)
	index := emptyIndex(t)
	check(t, index.write(listName(blobOf(before).DiffID), stored))

	made, err := deltaFor(t, index, [][]byte{before}, [][]byte{layerOf(t, entries+" a/new")})
	check(t, err)
	if got, want := namesIn(t, made), []string{"a/", "a/new"}; !slices.Equal(got, want) {
		t.Errorf("the delta has %q, want %q", got, want)
	}
}
