package prune

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/devload/devload/internal/workload/nodestate"
	"github.com/devload/devload/internal/workload/spelling"
	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// Filter chooses builds by name. The zero value takes all.
type Filter struct{ names []wanted }

// wanted is one name. Without a tag, it stands for its whole repository.
type wanted struct {
	typed, repository, tag string
	isUnresolved           bool // No node has a build of it.
}

// ParseFilter takes names as a user types them.
func ParseFilter(typed []string) (Filter, error) {
	var filter Filter
	for _, text := range typed {
		name, err := image.ParseName(text)
		if err != nil {
			return Filter{}, err
		}
		each := wanted{typed: text, repository: name.Repository()}
		if strings.HasSuffix(text, ":"+name.Tag()) {
			each.tag = name.Tag()
		}
		filter.names = append(filter.names, each)
	}
	return filter, nil
}

// withRepository returns a filter that also takes all builds of the name's repository.
func (f Filter) withRepository(name image.Name) Filter {
	return Filter{append(slices.Clone(f.names), wanted{repository: name.Repository()})}
}

// takes reports whether a build is one of those asked for.
func (f Filter) takes(build Build) bool {
	return len(f.names) == 0 || slices.ContainsFunc(f.names, func(each wanted) bool { return each.takes(build) })
}

// takesName reports whether a name, which need not be on any node, is one of those asked for.
func (f Filter) takesName(name image.Name) bool {
	return slices.ContainsFunc(f.names, func(each wanted) bool {
		repository := name.Repository()
		isRepository := each.repository == repository || each.isUnresolved && each.isLastPartOf(repository)
		return isRepository && (each.tag == "" || each.tag == name.Tag())
	})
}

// takesRef reports whether a build was asked for by its content reference.
func (f Filter) takesRef(build Build) bool { return slices.ContainsFunc(build.refs, f.takesName) }

func (w wanted) isLastPartOf(repository string) bool {
	return !strings.Contains(w.typed, "/") && path.Base(repository) == path.Base(w.repository)
}

func (w wanted) takes(build Build) bool {
	name := image.Name(w.repository + ":" + w.tag)
	switch {
	case build.Ref.Repository() != w.repository:
		return false
	case w.tag == "":
		return true
	case name.IsRef():
		return slices.Contains(build.refs, name)
	}
	// A node does not record which tag a superseded build once had, so such a build counts for every tag.
	return len(build.Names) == 0 || slices.Contains(build.Names, name)
}

// resolve lets a single word stand for the last part of a repository, as it does for a build.
// It warns of the names that no node has a build of.
func (f Filter) resolve(ctx context.Context, nodes []nodestate.Inventory) (resolved Filter) {
	var known []string
	for _, node := range nodes {
		for _, record := range node.Images {
			if name := image.Name(record.Name); record.Ours && name.IsRef() {
				known = append(known, name.Repository())
			}
		}
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	for _, each := range f.names {
		meant := each.among(known)
		if len(meant) == 0 {
			event.Warnf(ctx, "%s", each.unknown(known))
			each.isUnresolved = true
			meant = []wanted{each}
		}
		resolved.names = append(resolved.names, meant...)
	}
	return resolved
}

func (w wanted) among(repositories []string) (meant []wanted) {
	if slices.Contains(repositories, w.repository) {
		return []wanted{w}
	}
	for _, repository := range repositories {
		if w.isLastPartOf(repository) {
			meant = append(meant, wanted{typed: w.typed, repository: repository, tag: w.tag})
		}
	}
	return meant
}

func (w wanted) unknown(repositories []string) string {
	var known []image.Name
	for _, repository := range repositories {
		known = append(known, image.Name(repository))
	}
	text := fmt.Sprintf("no node has a build of %s that devload loaded", w.typed)
	if meant := spelling.Closest(image.Name(w.repository), known); meant != "" {
		text += "; did you mean " + meant.Short() + "?"
	}
	return text
}
