package noderuntime

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"

	reach "github.com/devload/devload/internal/driver/shell"
)

func (c *Ctr) crictl(args ...string) reach.Script {
	return crictlScript(c.crictlWords, c.tools.Socket, args...)
}

func (c *Ctr) criNames(ctx context.Context) (map[string]digest.Digest, error) {
	if c.crictlWords == nil {
		return c.managedNames(ctx)
	}
	listed, err := c.run(ctx, "list CRI's images", c.crictl("images", "--output", "json"))
	if err != nil {
		return nil, err
	}
	return parseCRIImages(listed)
}

func parseCRIImages(listed []byte) (map[string]digest.Digest, error) {
	var answer struct {
		Images []struct {
			ID          digest.Digest `json:"id"`
			RepoTags    []string      `json:"repoTags"`
			RepoDigests []string      `json:"repoDigests"`
		} `json:"images"`
	}
	if err := json.Unmarshal(listed, &answer); err != nil {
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
