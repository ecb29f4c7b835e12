package delta

import (
	"encoding/json"
	"regexp"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/format/layertar"
)

const (
	// SmallestBlob is the packed size below which a layer always goes whole.
	SmallestBlob = 32 << 10
	// smallestWeight is the weight of the lightest layer for which a delta pays: a megabyte, or 256 empty files.
	smallestWeight layertar.Weight = 1 << 20
)

// Add lists a layer that is on its way to a node. A small layer is kept only if there are layers above it,
// since a delta for a higher layer has to know what has changed below.
func (x *Index) Add(blob layertar.Blob, isTop bool) error {
	layer, err := layertar.List(blob)
	if err != nil {
		return err
	}
	return x.Keep(layer, isTop)
}

// Keep is Add for a layer that has been listed already.
func (x *Index) Keep(layer *layertar.Layer, isTop bool) error {
	if isTop && layer.Weight < smallestWeight {
		return nil
	}
	return x.keepList(layer)
}

// copyStep matches COPY and ADD in an image's history, as BuildKit, Docker's older builder and Buildah write them.
var copyStep = regexp.MustCompile(`^(?:/bin/sh -c #\(nop\) +)?(COPY|ADD) `)

// SystemLayers counts the layers that lie below the first one that a Dockerfile has copied files into.
// Such layers hold an operating system and its packages, which an edit does not change.
func SystemLayers(config []byte) int {
	var described struct{ History []ocispec.History }
	if json.Unmarshal(config, &described) != nil {
		return 0
	}
	position := 0
	for _, step := range described.History {
		if step.EmptyLayer {
			continue
		}
		match := copyStep.FindStringSubmatch(step.CreatedBy)
		// A distribution's own archive comes by ADD.
		if match != nil && (position > 0 || match[1] == "COPY") {
			return position
		}
		position++
	}
	return 0
}
