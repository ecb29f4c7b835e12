// Package prune tells which of devload's builds on a node are superseded.
package prune

import (
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/driver/store"
	"github.com/devload/devload/internal/load/access"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// Build is one image that devload put on one node.
type Build struct {
	Node       string        `json:"node"`
	Ref        image.Name    `json:"ref"`
	Names      []image.Name  `json:"names"` // Its tags, while they have not moved on.
	ID         digest.Digest `json:"id"`
	Size       int64         `json:"size"`
	Loaded     time.Time     `json:"loaded,omitzero"`
	Pinned     bool          `json:"pinned"`
	InUse      bool          `json:"inUse"` // A container runs from it, or a workload names it.
	Superseded bool          `json:"superseded"`

	own []string // The names besides Ref that devload wrote.
}

// Builds lists a node's builds, newest first.
func Builds(node access.Inventory, use Use) (builds []Build) {
	for _, ref := range node.Images {
		if ref.Ours && image.Name(ref.Name).IsRef() && ref.ID != "" {
			builds = append(builds, describe(node, ref, use))
		}
	}
	slices.SortStableFunc(builds, func(a, b Build) int { return b.Loaded.Compare(a.Loaded) })
	// Only containerd shows that a one-off tag has been loaded again, which makes its build current.
	others := []detect.Runtime{detect.Docker, detect.CRIO, detect.KrustletRuntime}
	knowsLastLoad := !slices.Contains(others, node.Runtime)
	for i, build := range builds {
		hasNewer := slices.ContainsFunc(builds[:i], func(newer Build) bool {
			return newer.Ref.Repository() == build.Ref.Repository()
		})
		isCurrent := func(name image.Name) bool {
			return !hasNewer || !knowsLastLoad || !store.IsOneOff(string(name))
		}
		builds[i].Superseded = !slices.ContainsFunc(build.Names, isCurrent)
	}
	return builds
}

func describe(node access.Inventory, ref store.Record, use Use) Build {
	build := Build{
		Node: node.Node, Ref: image.Name(ref.Name), Names: []image.Name{}, ID: ref.ID, Size: ref.Size,
		Loaded: ref.Loaded,
	}
	build.InUse = use.running[running{node.Node, ref.ID.String()}]
	for _, other := range node.Images {
		name := image.Name(other.Name)
		if other.ID != ref.ID {
			continue
		}
		build.InUse = build.InUse || use.running[running{node.Node, other.Name}]
		if name.Repository() != build.Ref.Repository() {
			continue
		}
		build.InUse, build.Pinned = build.InUse || use.named[name], build.Pinned || other.Pinned
		if !name.IsRef() {
			build.Names = append(build.Names, name)
			if other.Ours {
				build.own = append(build.own, other.Name)
			}
		}
	}
	return build
}

// Choose returns the builds to remove, sparing the newest keep superseded ones of each
// repository, and the names to delete for that. It looks only at the builds that the filter takes.
func Choose(node access.Inventory, use Use, keep int, filter Filter) (removed []Build, names []string) {
	kept := map[string]int{}
	for _, build := range Builds(node, use) {
		repository := build.Ref.Repository()
		if !build.Superseded || !filter.Takes(build) {
			continue
		}
		kept[repository]++
		if kept[repository] > keep && !build.InUse {
			removed, names = append(removed, build), append(append(names, build.own...), string(build.Ref))
		}
	}
	var removedIDs []string
	for _, build := range removed {
		removedIDs = append(removedIDs, build.ID.String())
	}
	// A load that was killed has left these. One that is still running makes up for the loss.
	for _, record := range node.Images {
		if record.Ours && store.IsPatchCarrier(record.Name) {
			names = append(names, record.Name)
			removedIDs = append(removedIDs, record.ID.String())
		}
	}
	// CRI's record of an image's ID would keep it on the disk. It goes with the last name.
	for _, record := range node.Images {
		holds := func(other store.Record) bool {
			isName := !strings.HasPrefix(other.Name, "sha256:")
			return other.ID == record.ID && isName && !slices.Contains(names, other.Name)
		}
		if slices.Contains(removedIDs, record.Name) && !slices.ContainsFunc(node.Images, holds) {
			names = append(names, record.Name)
		}
	}
	return removed, names
}

// Gone returns the builds that their nodes are seen not to have.
func Gone(builds []Build, nodes []access.Inventory) []Build {
	return slices.DeleteFunc(builds, func(build Build) bool {
		return !slices.ContainsFunc(nodes, func(node access.Inventory) bool {
			isBuild := func(s store.Record) bool { return s.Name == string(build.Ref) }
			return node.Node == build.Node && node.Err == nil && !slices.ContainsFunc(node.Images, isBuild)
		})
	})
}
