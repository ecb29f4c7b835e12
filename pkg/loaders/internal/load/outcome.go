package load

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders/publish"
	"github.com/devload/devload/pkg/loaders/target"
)

// Entry is one image under one name, and the targets whose nodes know it by that name.
type Entry struct {
	Image   *image.Image
	Targets []*target.Target
	// Publication is set if the registry route has given the image another name.
	Publication *publish.Publication
}

// Name is what pods call the image.
func (e Entry) Name() image.Name {
	if e.Publication != nil {
		return e.Publication.Name
	}
	return e.Image.Name
}

// entriesOf has an entry for each image. An image that only some of its nodes pull from a registry gets a second.
func entriesOf(images []*image.Image, targets []*target.Target, publications []*publish.Publication) []Entry {
	var entries []Entry
	for _, each := range images {
		entries = append(entries, Entry{Image: each})
	}
	for _, each := range targets {
		entries[each.Order].Targets = append(entries[each.Order].Targets, each)
	}
	for _, publication := range publications {
		own := &entries[publication.Targets[0].Order]
		published := Entry{Image: own.Image, Targets: publication.Targets}
		if publication.Name != "" {
			published.Publication = publication
		}
		isPublished := func(t *target.Target) bool { return slices.Contains(publication.Targets, t) }
		others := slices.DeleteFunc(slices.Clone(own.Targets), isPublished)
		suitsItsNode := func(t *target.Target) bool { return t.Outcome.ID != "" }
		if slices.ContainsFunc(others, suitsItsNode) {
			own.Targets = others
			entries = append(entries, published)
		} else {
			own.Publication = published.Publication
		}
	}
	return entries
}

// cause is one failure, and all that it struck.
type cause struct {
	err           error
	nodes, images []string
}

// nodeFailures names each cause once.
func nodeFailures(entries []Entry) error {
	var causes []*cause
	byMessage := map[string]*cause{}
	for _, each := range entries {
		for _, t := range each.Targets {
			if t.Err == nil {
				continue
			}
			found := byMessage[t.Err.Error()]
			if found == nil {
				found = &cause{err: t.Err}
				byMessage[t.Err.Error()] = found
				causes = append(causes, found)
			}
			found.nodes = appendNew(found.nodes, t.Node.Name)
			found.images = appendNew(found.images, each.Name().Short())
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
func reachedNoNode(entries []Entry) error {
	var failures []error
	for _, each := range entries {
		var reasons []string
		for _, t := range each.Targets {
			if t.Outcome.Status == target.Skipped && t.Outcome.Reason != target.DryRunReason {
				reasons = append(reasons, t.Node.Name+": "+t.Outcome.Reason)
			}
		}
		if len(reasons) == len(each.Targets) {
			name := each.Name().Short()
			failure := problem.NoNode.Errorf("%s reached no node:\n%s", name, strings.Join(reasons, "\n"))
			failures = append(failures, failure)
		}
	}
	return errors.Join(failures...)
}
