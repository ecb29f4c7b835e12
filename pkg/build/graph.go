package build

import (
	"context"
	"slices"
	"strings"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// edge leads from a job to one that it needs.
type edge struct {
	need Need
	base *Job
}

// link finds which targets need which. The jobs are in the targets' order.
func link(ctx context.Context, targets []Target, options Options) ([]*Job, error) {
	var jobs []*Job
	named := map[image.Name]*Job{}
	for _, target := range targets {
		added := newJob(target)
		jobs = append(jobs, added)
		named[parsed(target.Name)] = added
	}
	// The other targets refer to an image by its alias, so an alias wins over a name that a build was given.
	for _, each := range jobs {
		named[parsed(each.target.Alias)] = each
	}
	delete(named, "")

	for _, each := range jobs {
		for _, need := range each.target.Needs(ctx, options) {
			base := named[parsed(need.Name)]
			switch {
			case base == nil:
			case base != each:
				each.bases = append(each.bases, edge{need, base})
				base.inEngine = base.inEngine || need.InEngine
			case parsed(need.Name) == parsed(each.target.Name):
				event.WarnOncef(ctx, "%s starts from its own name, so each build starts from the one before; "+
					"give it another name", each.target.Name)
			}
		}
	}
	return jobs, refuseCycles(jobs)
}

// parsed is empty for text that is no image's name.
func parsed(name string) image.Name {
	full, _ := image.ParseName(name)
	return full
}

func refuseCycles(jobs []*Job) error {
	cleared := map[*Job]bool{}
	for _, each := range jobs {
		cycle := findCycle(each, nil, cleared)
		if cycle == nil {
			continue
		}
		var names []string
		for _, member := range cycle {
			names = append(names, member.target.Name)
		}
		return problem.Config.Errorf("these images need each other, so none can be built first: %s; "+
			"take one of those links out", strings.Join(names, " needs "))
	}
	return nil
}

// findCycle follows the needs from the end of a path. The cycle that it returns starts and ends with the same job.
func findCycle(next *Job, path []*Job, cleared map[*Job]bool) []*Job {
	if cleared[next] {
		return nil
	}
	start := slices.Index(path, next)
	path = append(path, next)
	if start >= 0 {
		return path[start:]
	}
	for _, edge := range next.bases {
		cycle := findCycle(edge.base, path, cleared)
		if cycle != nil {
			return cycle
		}
	}
	cleared[next] = true
	return nil
}
