//go:build linux

package harness

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// Names lists the images of a report, sorted.
func (r Report) Names() string {
	var names []string
	for _, image := range r.Images {
		names = append(names, strings.TrimPrefix(image.Name, "docker.io/library/"))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// WantDeltas checks that every node got this many layers as deltas.
func (r Report) WantDeltas(t *testing.T, layers int) Report {
	t.Helper()
	for _, node := range r.Images[0].Nodes {
		if node.Status != "loaded" || node.LayersPatched != layers {
			t.Errorf("got %+v, want it loaded with %d layers as deltas", node, layers)
		}
	}
	return r
}

// WantCopies checks that every node got at least this many layers of each image as copies, and none sent.
func (r Report) WantCopies(t *testing.T, least int) Report {
	t.Helper()
	for _, image := range r.Want(t, "loaded", 0).Images {
		for _, node := range image.Nodes {
			if node.LayersCopied < least {
				t.Errorf("%s: %+v, want at least %d layers copied", image.Name, node, least)
			}
		}
	}
	return r
}

// Detection is the JSON of `devload detect`.
type Detection struct {
	Type, Name, Context string
	Evidence            []string
	Nodes               []struct{ Name, Platform, Runtime, Route string }
}

// Detect runs `devload detect`.
func (p *Project) Detect(args ...string) Detection {
	p.T.Helper()
	return Decode[Detection](p.Run(append([]string{"detect", "-o", "json"}, args...)...))
}

// Outcome is how a command ended.
type Outcome struct {
	T              *testing.T
	Stdout, Stderr string
	Status         int
}

// WantStatus ends the test on any other exit status, and looks for the messages on standard error.
func (o Outcome) WantStatus(status int, messages ...string) Outcome {
	o.T.Helper()
	if o.Status != status {
		o.T.Fatalf("exit status %d, want %d\n%s%s", o.Status, status, o.Stdout, o.Stderr)
	}
	WantText(o.T, o.Stderr, messages...)
	return o
}

// Decode parses a command's standard output as JSON.
func Decode[Document any](o Outcome) (document Document) {
	o.T.Helper()
	if err := json.Unmarshal([]byte(o.Stdout), &document); err != nil {
		o.T.Fatalf("the output is not one JSON document: %v\n%s%s", err, o.Stdout, o.Stderr)
	}
	return document
}

// Report parses the output of a build or load with -o json.
func (o Outcome) Report() Report {
	o.T.Helper()
	return Decode[Report](o)
}

// Report is the JSON of a build or load. It is declared again here, so that a change to the format fails a test.
type Report struct {
	Cluster struct{ Type, Name, Context string }
	Images  []struct {
		Name, ID, Ref string
		Nodes         []nodeReport
	}
	Error, ErrorCode string
}

// nodeReport is what a load did on one node.
type nodeReport struct {
	Name, Status, ID, Reason, Error, Pod string
	BytesSent, BytesToSend               int64
	LayersSent, LayersPatched            int
	LayersCopied                         int
}

// Want checks every image on every node.
func (r Report) Want(t *testing.T, status string, layersSent int) Report {
	t.Helper()
	if len(r.Images) == 0 || len(r.Images[0].Nodes) == 0 {
		t.Fatalf("the report is empty: %+v", r)
	}
	for _, image := range r.Images {
		for _, node := range image.Nodes {
			sentOtherwise := node.LayersSent != layersSent || (node.BytesSent == 0) != (layersSent == 0)
			if node.Status != status || layersSent != AnyLayers && sentOtherwise {
				t.Errorf("%s: %+v, want %s with %d layers sent", image.Name, node, status, layersSent)
			}
		}
	}
	return r
}

// AnyLayers is for a first load, since another test may have brought the base layer.
const AnyLayers = -1
