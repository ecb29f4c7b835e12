package noderuntime

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/ociarchive"
	"github.com/devload/devload/internal/reach"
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
	table, err := c.run(ctx, "list the stored manifests", c.tools.ctr("content", "ls"))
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

var snapshotterSetting = regexp.MustCompile(`(?m)^\s*snapshotter\s*=\s*["']([\w.-]+)["']`)

// snapshotterInUse asks a pod's sandbox, or on a node with no pods, reads containerd's configuration.
func (c *Ctr) snapshotterInUse(ctx context.Context) (string, error) {
	listed, err := c.run(ctx, "list the containers", c.tools.ctr("containers", "ls", "--quiet", `labels."io.cri-containerd.kind"==sandbox`))
	if err != nil {
		return "", err
	}
	if sandbox, _, _ := strings.Cut(string(listed), "\n"); sandbox != "" {
		var container struct{ Snapshotter string }
		info, err := c.shell.Run(ctx, c.tools.ctr("containers", "info", sandbox))
		if err == nil && json.Unmarshal(info, &container) == nil && container.Snapshotter != "" {
			return container.Snapshotter, nil
		}
	}
	config, err := c.configText(ctx)
	var snapshotter string
	if match := snapshotterSetting.FindSubmatch(config); match != nil {
		snapshotter = string(match[1])
	}
	return cmp.Or(snapshotter, "overlayfs"), err
}

func (c *Ctr) configText(ctx context.Context) ([]byte, error) {
	return c.run(ctx, "read containerd's configuration", c.tools.privileged(reach.Command("cat", ConfigFile(c.tools.Socket)))+" 2>/dev/null; true")
}

// ConfigFile is where the containerd that listens at a socket has its CRI settings.
func ConfigFile(socket string) string {
	switch {
	case strings.Contains(socket, "/microk8s/"):
		return "/var/snap/microk8s/current/args/containerd.toml"
	case strings.Contains(socket, "/k3s/"):
		return "/var/lib/rancher/k3s/agent/etc/containerd/config.toml"
	case strings.Contains(socket, "/k0s/"):
		return "/run/k0s/containerd-cri.toml"
	}
	return "/etc/containerd/config.toml"
}
