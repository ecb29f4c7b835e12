// Package prune decides which of devload's builds a node no longer needs.
package prune

import (
	"cmp"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/workload/nodestate"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// Build is one image that devload put on one node.
type Build struct {
	Node       string        `json:"node"`
	Ref        image.Name    `json:"ref"`
	Names      []image.Name  `json:"names"` // These tags still point at it.
	ID         digest.Digest `json:"id"`
	Size       int64         `json:"size"`
	Loaded     time.Time     `json:"loaded,omitzero"`
	Pinned     bool          `json:"pinned"`
	InUse      bool          `json:"inUse"`            // A container runs it, or an object names it.
	UsedBy     string        `json:"usedBy,omitempty"` // It is one of those objects.
	Superseded bool          `json:"superseded"`

	refs []image.Name // These are Ref and its other spellings.
	own  []string     // These are the other names that devload wrote.
}

// buildsOn lists a node's builds, newest first.
func buildsOn(node nodestate.Inventory, use *Use) (builds []Build) {
	newestFirst := func(a, b store.Record) int { return b.Loaded.Compare(a.Loaded) }
	for _, ref := range slices.SortedStableFunc(slices.Values(node.Images), newestFirst) {
		isListed := func(build Build) bool { return slices.Contains(build.refs, image.Name(ref.Name)) }
		if isOwnRef(ref) && !slices.ContainsFunc(builds, isListed) {
			builds = append(builds, describe(node, ref, use))
		}
	}
	// Only containerd shows that a one-off tag has been loaded again, which makes its build current.
	knowsLastLoad := keepsLabels(node)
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

func isOwnRef(record store.Record) bool {
	return record.Ours && image.Name(record.Name).IsRef() && record.ID != ""
}

// keepsLabels reports whether a node's runtime records who wrote a name, and when.
func keepsLabels(node nodestate.Inventory) bool {
	return !slices.Contains([]detect.Runtime{detect.Docker, detect.CRIO, detect.KrustletRuntime}, node.Runtime)
}

func describe(node nodestate.Inventory, ref store.Record, use *Use) Build {
	build := Build{
		Node: node.Node, Ref: image.Name(ref.Name), Names: []image.Name{}, ID: ref.ID, Size: ref.Size,
		Loaded: ref.Loaded,
	}
	namedBy, runBy := use.userOf(image.Name(ref.ID)), use.running[running{node.Node, ref.ID.String()}]
	for _, other := range node.Images {
		name := image.Name(other.Name)
		if other.ID != ref.ID {
			continue
		}
		runBy = cmp.Or(runBy, use.running[running{node.Node, other.Name}])
		if name.Repository() != build.Ref.Repository() {
			continue
		}
		namedBy, build.Pinned = cmp.Or(namedBy, use.userOf(name)), build.Pinned || other.Pinned
		switch {
		case isOwnRef(other):
			build.refs = append(build.refs, name)
		case !name.IsRef():
			build.Names = append(build.Names, name)
			if other.Ours {
				build.own = append(build.own, other.Name)
			}
		}
	}
	build.UsedBy = cmp.Or(namedBy, runBy)
	build.InUse = build.UsedBy != ""
	return build
}
