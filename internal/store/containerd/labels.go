package containerd

import (
	"strconv"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/store"
)

const (
	// loadedLabel, on a content reference, holds the time of its load in Unix milliseconds.
	loadedLabel = "dev.devload.loaded"
	// deltaLabel, on a snapshot that a delta has made, holds the chain ID of the snapshot that it was applied to.
	deltaLabel = "dev.devload.patched"
	// managedLabel is put on a name by CRI once it has taken note of it.
	managedLabel = "io.cri-containerd.image"

	pinLabel = "io.cri-containerd.pinned"
	pinValue = "pinned"
	// Pinned is the label, as ctr takes it, that shields a name from the kubelet's garbage collector.
	Pinned = pinLabel + "=" + pinValue
)

// containerd's garbage collector follows the labels with these prefixes.
const (
	contentReference  = "containerd.io/gc.ref.content."
	snapshotReference = "containerd.io/gc.ref.snapshot."
)

// deltaLabels returns the labels of the snapshot that a delta makes. Its parent is an earlier build's layer,
// so a label has to keep the layer that lies below it in the image.
func deltaLabels(delta store.Delta, snapshotter string) labels {
	made := labels{deltaLabel: delta.BaseChain().String()}
	if delta.Below != "" {
		made[snapshotReference+snapshotter] = delta.Below.String()
	}
	return made
}

// The steps that both stores have, as their failures name them.
const (
	listBlobsStep = "list the stored layers"
	listNamesStep = "list the stored names"
	importStep    = "import the image"
	deltaStep     = "apply a delta"
	copyStep      = "copy a layer"
	lendStep      = "find the unpacked layers"
	tagStep       = "name the image"
	renewStep     = "note the time of the load"
	pinStep       = "pin the image"
	removeStep    = "remove names"
	settingsStep  = "ask CRI for its settings"
)

type labels = map[string]string

func loadedNow() string { return strconv.FormatInt(time.Now().UnixMilli(), 10) }

// recordOf fills in the fields that come from a name's labels.
func recordOf(name string, held labels) store.Record {
	record := store.Record{Name: name, Pinned: held[pinLabel] == pinValue}
	millis, err := strconv.ParseInt(held[loadedLabel], 10, 64)
	if err == nil {
		record.Loaded = time.UnixMilli(millis)
	}
	return record
}

// configsByTarget follows the blobs' labels from each manifest to its config, whose digest is the image's ID.
// An index leads to a config only if the node has exactly one of its manifests.
func configsByTarget(blobs map[digest.Digest]labels) map[digest.Digest]digest.Digest {
	configOf := func(manifest digest.Digest) digest.Digest {
		return digest.Digest(blobs[manifest][contentReference+"config"])
	}
	configs := map[digest.Digest]digest.Digest{}
	for blob, held := range blobs {
		var ofManifests []digest.Digest
		for key, child := range held {
			config := configOf(digest.Digest(child))
			if strings.HasPrefix(key, contentReference+"m.") && config != "" {
				ofManifests = append(ofManifests, config)
			}
		}
		switch {
		case len(ofManifests) == 1:
			configs[blob] = ofManifests[0]
		case configOf(blob) != "":
			configs[blob] = configOf(blob)
		}
	}
	return configs
}

// topSnapshot follows a config's labels to the image's top layer.
func topSnapshot(config labels, snapshotter string) digest.Digest {
	return digest.Digest(config[snapshotReference+snapshotter])
}
