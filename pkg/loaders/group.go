package loaders

import (
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/devload/devload/pkg/image"
)

// group is one image under one name, and the targets whose nodes know it by that name.
// An image has more than one group only if some of its nodes pull it from a registry.
type group struct {
	report  ImageReport // Without its Nodes and Digests, which come from the targets.
	targets []*target
}

func newGroup(source *image.Image, targets []*target) *group {
	return &group{report: ImageReport{Name: source.Name, ID: source.ID(), Ref: source.Ref()}, targets: targets}
}

// regroup takes one group for each image, and splits off the targets that took the registry route.
// If the image suits none of its other nodes, its one group takes the registry's name instead.
func regroup(groups, published []*group) []*group {
	for _, moved := range published {
		own := groups[moved.targets[0].order]
		isMoved := func(t *target) bool { return slices.Contains(moved.targets, t) }
		others := slices.DeleteFunc(slices.Clone(own.targets), isMoved)
		suitsItsNode := func(t *target) bool { return t.report.ID != "" }
		if slices.ContainsFunc(others, suitsItsNode) {
			own.targets = others
			groups = append(groups, moved)
		} else {
			own.report = moved.report
		}
	}
	return groups
}

func (l *Loader) reportOf(groups []*group) *Report {
	cluster := l.cluster.Detected
	report := &Report{
		Cluster: ClusterReport{Type: cluster.Type, Name: cluster.Name, Context: cluster.Context},
		Images:  []ImageReport{},
	}
	for _, each := range groups {
		report.Images = append(report.Images, each.fullReport())
	}
	return report
}

func (g *group) fullReport() ImageReport {
	report := g.report
	var digests []digest.Digest
	for _, t := range g.targets {
		report.Nodes = append(report.Nodes, t.report)
		if t.report.RefUsable {
			digests = slices.Concat(digests, t.digests, []digest.Digest{t.report.ID, t.variant.EngineID})
		}
	}
	slices.Sort(digests)
	report.Digests = slices.DeleteFunc(slices.Compact(digests), func(each digest.Digest) bool { return each == "" })
	return report
}
