package krustlet

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

const (
	dockerManifestType = "application/vnd.docker.distribution.manifest.v2+json"
	moduleType         = "application/vnd.wasm.content.layer.v1+wasm"
)

// descriptor has pointers because krustlet requires each field, though it may be empty.
type descriptor struct {
	MediaType *string `json:"mediaType"`
	Digest    *string `json:"digest"`
	Size      *int64  `json:"size"`
}

func (d descriptor) incomplete() bool { return d.MediaType == nil || d.Digest == nil || d.Size == nil }

// layerDigests lists the layers of a manifest that krustlet accepts.
func layerDigests(body []byte) ([]string, error) {
	var manifest struct {
		SchemaVersion int          `json:"schemaVersion"`
		MediaType     *string      `json:"mediaType"`
		Config        descriptor   `json:"config"`
		Layers        []descriptor `json:"layers"`
	}
	if err := json.Unmarshal(body, &manifest); err != nil {
		return nil, fmt.Errorf("failed to parse manifest: %w", err)
	}
	switch {
	case manifest.SchemaVersion != 2:
		return nil, fmt.Errorf("unsupported schema version: %d", manifest.SchemaVersion)
	case manifest.MediaType != nil && *manifest.MediaType != dockerManifestType:
		return nil, fmt.Errorf("unsupported media type: %s", *manifest.MediaType)
	case manifest.Config.incomplete(), manifest.Layers == nil,
		slices.ContainsFunc(manifest.Layers, descriptor.incomplete):
		return nil, errors.New("failed to parse manifest: missing field")
	case len(manifest.Layers) == 0:
		return nil, errors.New("no layers to pull")
	}
	var digests []string
	for _, layer := range manifest.Layers {
		if *layer.MediaType != moduleType {
			return nil, fmt.Errorf("incompatible layer media type: %s", *layer.MediaType)
		}
		digests = append(digests, *layer.Digest)
	}
	return digests, nil
}
