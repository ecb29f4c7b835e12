package noderuntime

import (
	"context"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/ociarchive"
)

// This file stands in for crictl, which MicroK8s and k0s lack.

// managedLabel is put on a name by CRI once it has taken note of it.
const managedLabel = "io.cri-containerd.image"

// managedNames gives what criNames would, for the names that carry CRI's mark.
func (c *Ctr) managedNames(ctx context.Context) (map[string]digest.Digest, error) {
	records, err := c.Records(ctx)
	if err != nil {
		return nil, err
	}
	table, err := c.run(ctx, "list the stored manifests", c.ctr("content", "ls"))
	if err != nil {
		return nil, err
	}
	configs, names := configsByTarget(string(table)), map[string]digest.Digest{}
	for _, record := range records {
		if id := configs[record.Target]; id != "" && record.Labels[managedLabel] == "managed" {
			names[record.Name] = id
		}
	}
	return names, nil
}

// configsByTarget follows the collector's labels in the table DIGEST SIZE AGE LABELS,
// from a manifest, or an index with one manifest at hand, to its config.
func configsByTarget(table string) map[digest.Digest]digest.Digest {
	configs, children := map[digest.Digest]digest.Digest{}, map[digest.Digest][]digest.Digest{}
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		blob := digest.Digest(fields[0])
		for key, value := range parseLabels(fields[len(fields)-1]) {
			if key == contentReference+"config" {
				configs[blob] = digest.Digest(value)
			} else if strings.HasPrefix(key, contentReference+"m.") {
				children[blob] = append(children[blob], digest.Digest(value))
			}
		}
	}
	for index, manifests := range children {
		var found []digest.Digest
		for _, manifest := range manifests {
			if configs[manifest] != "" {
				found = append(found, configs[manifest])
			}
		}
		if len(found) == 1 {
			configs[index] = found[0]
		}
	}
	return configs
}

func parseLabels(list string) map[string]string {
	labels := map[string]string{}
	for label := range strings.SplitSeq(list, ",") {
		if key, value, ok := strings.Cut(label, "="); ok {
			labels[key] = value
		}
	}
	return labels
}

// unmark takes CRI's mark off names that have moved. Its return then proves that CRI has seen the move.
func (c *Ctr) unmark(ctx context.Context, images []ociarchive.Image) error {
	return c.label(ctx, "hand the names to CRI", ociarchive.Names(images), managedLabel+"=")
}
