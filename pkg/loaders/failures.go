package loaders

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
)

// cause is one failure, with the nodes and images that it affected.
type cause struct {
	err           error
	nodes, images []string
}

// nodeFailures names each cause once.
func nodeFailures(groups []*group) error {
	var causes []*cause
	byMessage := map[string]*cause{}
	for _, each := range groups {
		for _, t := range each.targets {
			if t.err == nil {
				continue
			}
			found := byMessage[t.err.Error()]
			if found == nil {
				found = &cause{err: t.err}
				byMessage[t.err.Error()] = found
				causes = append(causes, found)
			}
			found.nodes = appendNew(found.nodes, t.node.Name)
			found.images = appendNew(found.images, each.report.Name.Short())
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

// reachedNoNode returns an error for each image that every node skipped.
func reachedNoNode(groups []*group) error {
	var failures []error
	for _, each := range groups {
		var reasons []string
		for _, t := range each.targets {
			if t.report.Status == Skipped && t.report.Reason != dryRunReason {
				reasons = append(reasons, t.node.Name+": "+t.report.Reason)
			}
		}
		if len(reasons) == len(each.targets) {
			name := each.report.Name.Short()
			failure := problem.NoNode.Errorf("%s reached no node:\n%s", name, strings.Join(reasons, "\n"))
			failures = append(failures, failure)
		}
	}
	return errors.Join(failures...)
}
