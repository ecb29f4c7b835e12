package noderuntime

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/reach"
)

func (c *Ctr) crictl(args ...string) reach.Script {
	endpoint := "unix://" + c.tools.Socket
	return reach.Command(slices.Concat(c.tools.Crictl,
		[]string{"--runtime-endpoint", endpoint, "--image-endpoint", endpoint, "--timeout", "20s"}, args)...)
}

// snapshotterRoot matches the folder that CRI reports as its image file system.
var snapshotterRoot = regexp.MustCompile(`io\.containerd\.snapshotter\.v1\.([\w.-]+)`)

// FindSnapshotter asks CRI, since ctr ignores its setting and would unpack where no pod looks.
func (c *Ctr) FindSnapshotter(ctx context.Context) (err error) {
	if c.tools.Crictl == nil {
		c.snapshotter, err = c.snapshotterInUse(ctx)
		return err
	}
	info, err := c.run(ctx, "ask CRI for its snapshotter", c.crictl("imagefsinfo"))
	if err == nil {
		c.snapshotter, err = snapshotterOf(string(info))
	}
	return err
}

func snapshotterOf(fileSystemInfo string) (string, error) {
	match := snapshotterRoot.FindStringSubmatch(fileSystemInfo)
	if match == nil {
		return "", fmt.Errorf("CRI's image file system names no snapshotter: %s", fileSystemInfo)
	}
	return match[1], nil
}

func (c *Ctr) criNames(ctx context.Context) (map[string]digest.Digest, error) {
	if c.tools.Crictl == nil {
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
