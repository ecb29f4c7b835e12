package compat

// This file holds the report's JSON to what commit 7608ead printed.

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/devload/devload/pkg/loaders"
)

// fullReport sets every field that the commit had.
func fullReport() loaders.Report {
	node := loaders.NodeReport{
		Name:          "worker",
		Status:        "failed",
		ID:            "sha256:bb",
		RefUsable:     true,
		BytesSent:     1,
		LayersSent:    2,
		LayersPresent: 3,
		BytesToSend:   4,
		Pod:           "runtimeClassName: crun",
		Reason:        "a reason",
		Error:         "an error",
	}
	return loaders.Report{
		Cluster: loaders.ClusterReport{Type: "kind", Name: "dev", Context: "kind-dev"},
		Images: []loaders.ImageReport{{
			Name:        "example.com/app:dev",
			ID:          "sha256:aa",
			Ref:         "example.com/app:devload-aa",
			Source:      "docker.io/library/app:dev",
			BytesPushed: 5,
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
	wantJSON(t, loaders.ImageReport{}, `{"name": "", "id": "", "ref": ""}`)
	wantJSON(t, loaders.NodeReport{},
		`{"name": "", "status": "", "refUsable": false, "bytesSent": 0, "layersSent": 0, "layersPresent": 0}`)
}

// wantJSON ignores the order of keys, the layout, and the keys that were added after that commit.
func wantJSON(t *testing.T, value any, want string) {
	t.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	encoded = bytes.ReplaceAll(encoded, []byte(`,"layersPatched":0`), nil)
	encoded = bytes.ReplaceAll(encoded, []byte(`,"layersCopied":0`), nil)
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
