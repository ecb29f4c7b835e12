//go:build linux

package compat

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/cli"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

func afterEachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Helper()
	for _, r := range []release{firstRelease, secondRelease} {
		t.Run(string(r), func(t *testing.T) { test(t, r) })
	}
}

// upgradedUser has the files that the released binary left, and no sources to build from again.
func upgradedUser(t *testing.T, r release, clusterUID string) (user, loaders.Report) {
	t.Helper()
	r.rewrite(t, func(t *testing.T) { writeBuildFixtures(t, r) }) //nolint:thelper // It is a subtest.
	var built loaders.Report
	must(t, json.Unmarshal(readFile(t, r.fixture("build.json")), &built))
	if len(built.Images) != 2 {
		t.Fatalf("the released binary built %+v, want a module and a container image", built.Images)
	}
	u := newUser(t, clusterUID)
	for fixture, folder := range u.storedFolders() {
		r.restore(t, fixture, folder)
	}
	t.Chdir(u.project)
	return u, built
}

func devload(t *testing.T, wantStatus int, args ...string) (stdout []byte) {
	t.Helper()
	var out, messages bytes.Buffer
	status := cli.Run(t.Context(), args, cli.Streams{In: strings.NewReader(""), Out: &out, Err: &messages})
	if status != wantStatus {
		t.Fatalf("devload %v exits with %d, want %d\n%s%s", args, status, wantStatus, &out, &messages)
	}
	return out.Bytes()
}

func TestCachedImagesOpenWhole(t *testing.T) { afterEachRelease(t, wantCachedImagesWhole) }

func wantCachedImagesWhole(t *testing.T, r release) {
	t.Helper()
	u, built := upgradedUser(t, r, allowedUID)
	records, err := filepath.Glob(filepath.Join(u.storedFolders()["record"], "*.json"))
	must(t, err)
	wantEqual(t, "the number of records", len(records), len(built.Images))
	for _, path := range records {
		var record struct {
			Name, Source string
			Order        int
		}
		must(t, json.Unmarshal(readFile(t, path), &record))
		set, err := image.Open(t.Context(), image.Options{}, image.Source{From: record.Source, As: record.Name})
		must(t, err)
		t.Cleanup(set.Close)

		opened, want := set.Images[0], built.Images[record.Order]
		wantEqual(t, "the ID", opened.ID(), want.ID)
		wantEqual(t, "the content reference", opened.Ref(), want.Ref)
		if opened.Wasm() == nil {
			wantWholeContainerImage(t, opened.Variants[0], want.ID)
		}
	}
}

func wantWholeContainerImage(t *testing.T, variant *image.Variant, id digest.Digest) {
	t.Helper()
	content, err := variant.FetchAll(t.Context())
	must(t, err)
	wantEqual(t, "the config's digest", digest.FromBytes(content.Config), id)
	wantEqual(t, "the number of layers", len(content.Layers), 1)
	var layer bytes.Buffer
	must(t, content.Copy(t.Context(), &layer, 0))
	wantEqual(t, "the layer's digest", digest.FromBytes(layer.Bytes()), content.Layers[0].Digest)
	wantEqual(t, "whether the layer holds the program", strings.Contains(layer.String(), program), true)
}

// A load with no source needs the record and the cache. Over SSH, it needs the allowance too.
func TestLastBuildLoadsWithTheStoredAllowanceAndSSHSettings(t *testing.T) {
	afterEachRelease(t, wantLastBuildToLoad)
}

func wantLastBuildToLoad(t *testing.T, r release) {
	t.Helper()
	u, built := upgradedUser(t, r, allowedUID)
	// Krustlet runs no container image, so that one reaches no node.
	output := devload(t, 1, "load", "--via=ssh", "-o", "json")
	var loaded loaders.Report
	must(t, json.Unmarshal(output, &loaded))
	if len(loaded.Images) != len(built.Images) {
		t.Fatalf("the load reports %s", output)
	}
	for i, want := range built.Images {
		wantEqual(t, "the name", loaded.Images[i].Name, want.Name)
		wantEqual(t, "the ID", loaded.Images[i].ID, want.ID)
		wantEqual(t, "the content reference", loaded.Images[i].Ref, want.Ref)
	}
	wantEqual(t, "the module's status", loaded.Images[0].Nodes[0].Status, loaders.Loaded)
	wantEqual(t, "the container image's status", loaded.Images[1].Nodes[0].Status, loaders.Skipped)
	onNode := filepath.Join(u.krustletData, ".oci/modules/docker.io/library/module/dev/module.wasm")
	wantEqual(t, "the module on the node", string(readFile(t, onNode)), module)
	if calls := string(readFile(t, u.sshLog)); !strings.Contains(calls, "-l stored-user -- stored-target.invalid ") {
		t.Errorf("ssh did not get the stored user and target:\n%s", calls)
	}

	devload(t, 0, "load", "module:dev", "--via=ssh")
	devload(t, 0, "allow", "--remove")
	wantRefusal(t)
}

func TestStoredAllowanceIsForItsClusterAlone(t *testing.T) {
	afterEachRelease(t, func(t *testing.T, r release) { //nolint:thelper // It is the test itself.
		upgradedUser(t, r, "another-cluster")
		wantRefusal(t)
	})
}

func wantRefusal(t *testing.T) {
	t.Helper()
	var failure struct{ ErrorCode string }
	must(t, json.Unmarshal(devload(t, 1, "load", "module:dev", "--via=ssh", "-o", "json"), &failure))
	wantEqual(t, "the error's code", failure.ErrorCode, "not-allowed")
}
