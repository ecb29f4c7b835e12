package containerd

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
)

// criNames returns the image ID that CRI has for each name.
func (c *Ctr) criNames(ctx context.Context) (map[string]digest.Digest, error) {
	if c.crictl == nil {
		return c.managedNames(ctx)
	}
	listed, err := c.run(ctx, "list CRI's images", c.crictl.Script("images", "--output", "json"))
	if err != nil {
		return nil, err
	}
	return parseCRIImages(listed)
}

func parseCRIImages(listed string) (map[string]digest.Digest, error) {
	var answer struct {
		Images []struct {
			ID          digest.Digest `json:"id"`
			RepoTags    []string      `json:"repoTags"`
			RepoDigests []string      `json:"repoDigests"`
		} `json:"images"`
	}
	if err := json.Unmarshal([]byte(listed), &answer); err != nil {
		return nil, fmt.Errorf("read crictl's list of images: %w", err)
	}
	names := map[string]digest.Digest{}
	for _, image := range answer.Images {
		for _, name := range slices.Concat(image.RepoTags, image.RepoDigests) {
			names[name] = image.ID
		}
	}
	return names, nil
}

// managedNames is criNames for MicroK8s and k0s, which have no crictl.
// It relies on the label that CRI puts on each name that it has seen.
func (c *Ctr) managedNames(ctx context.Context) (map[string]digest.Digest, error) {
	rows, err := c.imageRows(ctx)
	if err != nil {
		return nil, err
	}
	blobs, err := c.blobLabels(ctx)
	if err != nil {
		return nil, err
	}
	configs := configsByTarget(blobs)
	names := map[string]digest.Digest{}
	for _, row := range rows {
		id := configs[row.target]
		if id != "" && row.labels[managedLabel] == "managed" {
			names[row.name] = id
		}
	}
	return names, nil
}
