package ociarchive

import (
	"encoding/json"
	"slices"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/devload/devload/internal/base/problem"
)

// PatchStep is what an image's history says of the layer that a patch build adds.
const PatchStep = "devload patch"

// RefusePatchBuild fails for the config of a patch build, or of an image that was built on one.
// The lower layers of such an image keep what its files held before, so it must not go where others can read it.
func RefusePatchBuild(config []byte) error {
	var image struct{ History []ocispec.History }
	_ = json.Unmarshal(config, &image) // An artifact's config need not be JSON.
	if !slices.ContainsFunc(image.History, func(step ocispec.History) bool { return step.CreatedBy == PatchStep }) {
		return nil
	}
	return problem.Usage.Errorf("the image is a patch build or rests on one, so its lower layers keep the files " +
		"that were changed or deleted; run `devload build --patch=false` first")
}
