package contract

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/cli"
	"github.com/devload/devload/internal/format/ociarchive"
	"github.com/devload/devload/internal/testkit/imagetest"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// This file makes images, loads them, and checks the outcome.

const (
	appName   = "app:dev"
	baseLayer = "the base layer, which all builds share"
	// gzipTimeOffset is where a gzip header has its time, which no decompressor checks.
	gzipTimeOffset = 4
)

// build is an image of two layers. Its containers print the message, which is the top layer.
func build(message string) imagetest.Files { return imagetest.Archive(appName, baseLayer, message) }

// layerDigest is the digest of the blob that a build has for this layer.
func layerDigest(content string) digest.Digest {
	return digest.FromBytes(imagetest.Gzip(imagetest.Layer(content)))
}

// buildWithWrongDiffID is sound until a node unpacks it: its top layer is not the layer that its config names.
func buildWithWrongDiffID() imagetest.Files {
	files := imagetest.Files{}
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    files.Blob(ocispec.MediaTypeImageConfig, imagetest.Config("amd64", baseLayer, "promised")),
	}
	for _, content := range []string{baseLayer, "delivered"} {
		layer := files.Blob(ocispec.MediaTypeImageLayerGzip, imagetest.Gzip(imagetest.Layer(content)))
		manifest.Layers = append(manifest.Layers, layer)
	}
	return files.Layout(imagetest.Named(appName, files.Blob(manifest.MediaType, imagetest.JSON(manifest))))
}

// buildWithCorruptBlob has a top layer whose bytes do not match its digest. Only the time in the gzip header
// differs, so the size and the diff ID are right, and only the digest shows the damage.
func buildWithCorruptBlob() imagetest.Files {
	const message = "corrupt"
	files := build(message)
	files[ociarchive.BlobPath(layerDigest(message))][gzipTimeOffset]++
	return files
}

func open(t *testing.T, files imagetest.Files) []*image.Image {
	t.Helper()
	set, err := image.Open(t.Context(), image.Options{}, image.Source{From: imagetest.Save(t, files.Tar())})
	check(t, err)
	t.Cleanup(set.Close)
	return set.Images
}

// load loads one image over new connections, as a command does.
func (c *cluster) load(t *testing.T, files imagetest.Files, options loaders.Options) (loaders.ImageReport, error) {
	t.Helper()
	report, err := loaders.Load(t.Context(), c.detected, open(t, files), options)
	if report == nil || len(report.Images) != 1 || len(report.Images[0].Nodes) != len(c.nodes) {
		t.Fatalf("got the report %+v and the error %v, want one image on %d nodes", report, err, len(c.nodes))
	}
	return report.Images[0], err
}

// mustLoad loads an image by the cluster's route, and checks each node's status and number of layers sent.
func (c *cluster) mustLoad(t *testing.T, files imagetest.Files, status loaders.Status, layers int) loaders.ImageReport {
	t.Helper()
	report, err := c.load(t, files, c.options())
	check(t, err)
	for _, each := range report.Nodes {
		if each.Status != status || each.LayersSent != layers || !each.RefUsable {
			t.Errorf("got %+v, want %s with %d layers sent and a usable reference", each, status, layers)
		}
	}
	return report
}

// mustFail loads an image by the cluster's route, and checks that every node failed for this reason.
func (c *cluster) mustFail(t *testing.T, files imagetest.Files, reason string) {
	t.Helper()
	report, err := c.load(t, files, c.options())
	wantFailure(t, report, err, reason)
}

func wantFailure(t *testing.T, report loaders.ImageReport, err error, reason string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("got the error %v, want one with %q", err, reason)
	}
	for _, each := range report.Nodes {
		if each.Status != loaders.Failed || each.RefUsable {
			t.Errorf("got %+v, want a failure with no usable reference", each)
		}
	}
}

func wantCode(t *testing.T, err error, want problem.Code) {
	t.Helper()
	if err == nil || problem.CodeOf(err) != want {
		t.Errorf("got the error %v, want one with the code %s", err, want)
	}
}

// outcome is what a command printed.
type outcome struct{ stdout, stderr string }

// devload runs a command line on the cluster with JSON output, and checks its exit status.
func (c *cluster) devload(t *testing.T, wantStatus int, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	streams := cli.Streams{In: strings.NewReader(""), Out: &stdout, Err: &stderr}
	args = append(args, "--kubeconfig", c.Kubeconfig, "--output", "json", "--timeout", "1m")
	if status := cli.Run(t.Context(), args, streams); status != wantStatus {
		t.Fatalf("devload %v: got the status %d, want %d\n%s%s", args, status, wantStatus, &stdout, &stderr)
	}
	return outcome{stdout: stdout.String(), stderr: stderr.String()}
}

// save writes a build to an archive, and returns its path.
func save(t *testing.T, message string) string {
	t.Helper()
	return imagetest.Save(t, build(message).Tar())
}

func decode[Document any](t *testing.T, printed outcome) Document {
	t.Helper()
	var document Document
	check(t, json.Unmarshal([]byte(printed.stdout), &document))
	return document
}

func (o outcome) wantCode(t *testing.T, want problem.Code) {
	t.Helper()
	if !strings.Contains(o.stdout, `"`+string(want)+`"`) {
		t.Errorf("got %s, want the code %s", o.stdout, want)
	}
}
