package load

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/load/publish"
	"github.com/devload/devload/internal/load/report"
	"github.com/devload/devload/internal/load/target"
	"github.com/devload/devload/pkg/detect"
	"github.com/devload/devload/pkg/image"
)

// entry is one image under one name, and the nodes that know it by that name.
type entry struct {
	image   report.ImageReport // Without its nodes.
	targets []*target.Target
}

// entriesOf has an entry for each image. An image that only some of its nodes pull from a registry gets a second.
func entriesOf(images []*image.Image, targets []*target.Target, publications []*publish.Publication) []entry {
	var entries []entry
	for _, each := range images {
		entries = append(entries, entry{image: report.ImageReport{Name: each.Name, ID: each.ID(), Ref: each.Ref()}})
	}
	for _, each := range targets {
		entries[each.Order].targets = append(entries[each.Order].targets, each)
	}
	for _, publication := range publications {
		order := publication.Targets[0].Order
		published := publishedAs(images[order], publication)
		isPublished := func(t *target.Target) bool { return slices.Contains(publication.Targets, t) }
		others := slices.DeleteFunc(slices.Clone(entries[order].targets), isPublished)
		suitsItsNode := func(t *target.Target) bool { return t.Outcome.ID != "" }
		if slices.ContainsFunc(others, suitsItsNode) {
			entries[order].targets = others
			entries = append(entries, entry{image: published, targets: publication.Targets})
		} else {
			entries[order].image = published
		}
	}
	return entries
}

func publishedAs(source *image.Image, publication *publish.Publication) report.ImageReport {
	if publication.Name == "" {
		return report.ImageReport{Name: source.Name, ID: source.ID(), Ref: source.Ref()}
	}
	return report.ImageReport{
		Name:        publication.Name,
		ID:          source.ID(),
		Ref:         publication.Ref,
		Source:      source.Name,
		BytesPushed: publication.BytesPushed,
	}
}

func reportOf(cluster *detect.Cluster, entries []entry) *report.Report {
	whole := &report.Report{
		Cluster: report.ClusterReport{Type: cluster.Type, Name: cluster.Name, Context: cluster.Context},
		Images:  []report.ImageReport{},
	}
	for _, each := range entries {
		for _, t := range each.targets {
			each.image.Nodes = append(each.image.Nodes, t.Outcome)
		}
		whole.Images = append(whole.Images, each.image)
	}
	return whole
}

// cause is one failure, and all that it struck.
type cause struct {
	err           error
	nodes, images []string
}

// nodeFailures names each cause once.
func nodeFailures(entries []entry) error {
	var causes []*cause
	byMessage := map[string]*cause{}
	for _, each := range entries {
		for _, t := range each.targets {
			if t.Err == nil {
				continue
			}
			found := byMessage[t.Outcome.Error]
			if found == nil {
				found = &cause{err: t.Err}
				byMessage[t.Outcome.Error] = found
				causes = append(causes, found)
			}
			found.nodes = appendNew(found.nodes, t.Outcome.Name)
			found.images = appendNew(found.images, each.image.Name.Short())
		}
	}
	var failures []error
	for _, each := range causes {
		images, nodes := strings.Join(each.images, ", "), strings.Join(each.nodes, ", ")
		failures = append(failures, fmt.Errorf("load %s on %s: %w", images, nodes, each.err))
	}
	return problem.NodeFailed.Default(errors.Join(failures...))
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// reachedNoNode is the failure of each image that every node skipped.
func reachedNoNode(entries []entry) error {
	var failures []error
	for _, each := range entries {
		var reasons []string
		for _, t := range each.targets {
			if t.Outcome.Status == report.Skipped && t.Outcome.Reason != report.DryRunReason {
				reasons = append(reasons, t.Outcome.Name+": "+t.Outcome.Reason)
			}
		}
		if len(reasons) == len(each.targets) {
			name := each.image.Name.Short()
			failures = append(failures, problem.NoNode.Errorf("%s reached no node:\n%s", name, strings.Join(reasons, "\n")))
		}
	}
	return errors.Join(failures...)
}
