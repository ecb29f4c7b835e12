package containerd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	introspectionapi "github.com/containerd/containerd/api/services/introspection/v1"
	"golang.org/x/sync/errgroup"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// This file finds the snapshotter that CRI uses. A layer that is unpacked with another is of no use to a pod.

const snapshotterType = "io.containerd.snapshotter.v1"

// plugin is a part of containerd that has started.
type plugin struct {
	kind, id string
	root     string // Its folder, if it reports one.
}

func pluginFilters() []string { return []string{"type==" + snapshotterType, "id==cri"} }

func servesCRI(plugins []plugin) bool {
	return slices.ContainsFunc(plugins, func(p plugin) bool { return p.id == "cri" })
}

// snapshotterAt returns the snapshotter that CRI means by its image folder, or nothing. CRI reports the
// root that the snapshotter itself gives. If it gives none, or CRI is old, CRI makes one up from its name.
func snapshotterAt(imageFolder string, plugins []plugin) string {
	var byName string
	for _, p := range plugins {
		if p.kind != snapshotterType || imageFolder == "" {
			continue
		}
		if p.root == imageFolder {
			return p.id
		}
		if path.Base(imageFolder) == snapshotterType+"."+p.id {
			byName = p.id
		}
	}
	return byName
}

// parsePlugins reads `ctr plugins ls --detailed`, and leaves out the plugins that did not start.
func parsePlugins(listing string) (plugins []plugin) {
	for _, block := range strings.Split("\n"+listing, "\nType:")[1:] {
		if strings.Contains(block, "\nError:") {
			continue
		}
		var p plugin
		for line := range strings.Lines("Type:" + block) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			switch key {
			case "Type:":
				p.kind = strings.TrimSpace(value)
			case "ID:":
				p.id = strings.TrimSpace(value)
			case "root":
				p.root = strings.TrimSpace(value)
			}
		}
		plugins = append(plugins, p)
	}
	return plugins
}

// The first file system that CRI lists is its default snapshotter's.
// The JSON around it differs among crictl's versions.
var mountpoint = regexp.MustCompile(`"mountpoint":\s*"([^"]+)"`)

func imageFolderOf(fileSystemInfo string) string {
	match := mountpoint.FindStringSubmatch(fileSystemInfo)
	if match == nil {
		return ""
	}
	return match[1]
}

// snapshotterInUse asks a pod's sandbox, or on a node with no pods, reads containerd's configuration.
func (c *Ctr) snapshotterInUse(ctx context.Context) (string, error) {
	const isSandbox = `labels."io.cri-containerd.kind"==sandbox`
	listed, err := c.run(ctx, "list the containers", c.script("containers", "ls", "--quiet", isSandbox))
	if err != nil {
		return "", err
	}
	sandbox, _, _ := strings.Cut(listed, "\n")
	if sandbox != "" {
		var container struct{ Snapshotter string }
		info, err := c.shell.Run(ctx, c.script("containers", "info", sandbox))
		if err == nil && json.Unmarshal(info, &container) == nil && container.Snapshotter != "" {
			return container.Snapshotter, nil
		}
	}
	settings, err := c.settings(ctx)
	if err != nil {
		return "", err
	}
	return cmp.Or(settings.snapshotter(), "overlayfs"), nil
}

func (c *connection) findSnapshotter(ctx context.Context) (string, error) {
	var info *cri.ImageFsInfoResponse
	var listed *introspectionapi.PluginsResponse
	var asking errgroup.Group
	asking.Go(func() (err error) {
		info, err = c.criImages.ImageFsInfo(ctx, &cri.ImageFsInfoRequest{})
		return err
	})
	asking.Go(func() (err error) {
		listed, err = c.introspection.Plugins(ctx, &introspectionapi.PluginsRequest{Filters: pluginFilters()})
		return err
	})
	if err := asking.Wait(); err != nil {
		return "", err
	}
	var plugins []plugin
	for _, p := range listed.GetPlugins() {
		if p.GetInitErr() == nil {
			plugins = append(plugins, plugin{kind: p.GetType(), id: p.GetID(), root: p.GetExports()["root"]})
		}
	}
	var imageFolder string
	if len(info.GetImageFilesystems()) > 0 {
		imageFolder = info.GetImageFilesystems()[0].GetFsId().GetMountpoint()
	}
	snapshotter := snapshotterAt(imageFolder, plugins)
	if snapshotter == "" {
		return "", fmt.Errorf(
			"CRI keeps its images in %q, which is the folder of none of containerd's snapshotters", imageFolder)
	}
	return snapshotter, nil
}
