//go:build wine

package windows

import (
	"encoding/json"
	"testing"
)

// outcome is how a program ended.
type outcome struct {
	t              *testing.T
	stdout, stderr string
	status         int
}

func (o outcome) wantStatus(status int, messages ...string) outcome {
	o.t.Helper()
	if o.status != status {
		o.t.Fatalf("exit status %d, want %d\n%s%s", o.status, status, o.stdout, o.stderr)
	}
	wantText(o.t, o.stderr, messages...)
	return o
}

func decode[Document any](o outcome) Document {
	o.t.Helper()
	var document Document
	if err := json.Unmarshal([]byte(o.stdout), &document); err != nil {
		o.t.Fatalf("the output is not one JSON document: %v\n%s%s", err, o.stdout, o.stderr)
	}
	return document
}

// loadedImage is an image in the JSON of a load.
type loadedImage struct {
	Name, ID, Ref string
	Nodes         []struct {
		Name, Status string
		LayersSent   int
	}
}

// want checks the outcome on every node.
func (i loadedImage) want(t *testing.T, status string, layersSent int) {
	t.Helper()
	for _, node := range i.Nodes {
		wantEqual(t, "the status on "+node.Name, node.Status, status)
		wantEqual(t, "the number of layers sent to "+node.Name, node.LayersSent, layersSent)
	}
}

// detection is the JSON of devload detect.
type detection struct {
	Type, Name, Context string
	Nodes               []struct{ Name, Route string }
}
