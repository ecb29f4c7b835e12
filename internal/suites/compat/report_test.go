package compat

// This file holds the report's JSON to what commit 7608ead printed.

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// fullReport sets every field. Each value has a declared type, since a constant would also fit another.
func fullReport() loaders.Report {
	node := loaders.NodeReport{
		Name:          string("worker"),
		Status:        loaders.Status("failed"),
		ID:            digest.Digest("sha256:bb"),
		RefUsable:     bool(true),
		BytesSent:     int64(1),
		LayersSent:    int(2),
		LayersPresent: int(3),
		BytesToSend:   int64(4),
		Pod:           string("runtimeClassName: crun"),
		Reason:        string("a reason"),
		Error:         string("an error"),
	}
	return loaders.Report{
		Cluster: loaders.ClusterReport{Type: detect.Type("kind"), Name: string("dev"), Context: string("kind-dev")},
		Images: []loaders.ImageReport{{
			Name:        image.Name("example.com/app:dev"),
			ID:          digest.Digest("sha256:aa"),
			Ref:         image.Name("example.com/app:devload-aa"),
			Source:      image.Name("docker.io/library/app:dev"),
			BytesPushed: int64(5),
			Nodes:       []loaders.NodeReport{node},
		}},
	}
}

const fullJSON = `{
	"cluster": {"type": "kind", "name": "dev", "context": "kind-dev"},
	"images": [{
		"name": "example.com/app:dev", "id": "sha256:aa", "ref": "example.com/app:devload-aa",
		"source": "docker.io/library/app:dev", "bytesPushed": 5,
		"nodes": [{
			"name": "worker", "status": "failed", "id": "sha256:bb", "refUsable": true,
			"bytesSent": 1, "layersSent": 2, "layersPresent": 3, "bytesToSend": 4,
			"pod": "runtimeClassName: crun", "reason": "a reason", "error": "an error"
		}]
	}]
}`

func TestReportJSON(t *testing.T) {
	wantJSON(t, fullReport(), fullJSON)
	wantJSON(t, loaders.Report{}, `{"cluster": {"type": "", "name": "", "context": ""}, "images": null}`)
	wantJSON(t, loaders.ImageReport{}, `{"name": "", "id": "", "ref": ""}`)
	wantJSON(t, loaders.NodeReport{},
		`{"name": "", "status": "", "refUsable": false, "bytesSent": 0, "layersSent": 0, "layersPresent": 0}`)

	var decoded loaders.Report
	if err := json.Unmarshal([]byte(fullJSON), &decoded); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(decoded, fullReport()) {
		t.Errorf("the JSON decodes as %+v, want %+v", decoded, fullReport())
	}
}

func TestUsable(t *testing.T) {
	loaded := loaders.NodeReport{Status: loaders.Loaded, RefUsable: true}
	skipped := loaders.NodeReport{Status: loaders.Skipped}
	failed := loaders.NodeReport{Status: loaders.Failed}
	lostItsName := loaders.NodeReport{Status: loaders.Failed, RefUsable: true}
	for _, test := range []struct {
		nodes []loaders.NodeReport
		want  bool
	}{
		{nil, false},
		{[]loaders.NodeReport{skipped}, false},
		{[]loaders.NodeReport{loaded, skipped}, true},
		{[]loaders.NodeReport{loaded, failed}, false},
		{[]loaders.NodeReport{loaded, lostItsName}, true},
	} {
		report := loaders.ImageReport{Nodes: test.nodes}
		if got := report.Usable(); got != test.want {
			t.Errorf("Usable is %t for %+v", got, test.nodes)
		}
	}
}

// wantJSON ignores the order of keys, the layout, and the key layersPatched, which that commit does not have.
func wantJSON(t *testing.T, value any, want string) {
	t.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	encoded = bytes.ReplaceAll(encoded, []byte(`,"layersPatched":0`), nil)
	var gotTree, wantTree any
	if err := json.Unmarshal(encoded, &gotTree); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(want), &wantTree); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(gotTree, wantTree) {
		t.Errorf("the JSON of %T is %s, want %s", value, encoded, want)
	}
}
