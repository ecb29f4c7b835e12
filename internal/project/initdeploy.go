package project

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/devload/devload/internal/project/manifests"
	"github.com/devload/devload/internal/project/spec"
)

// deployment is a set of manifests, and the project's images that it runs.
type deployment struct {
	manifests.Set
	manifests.Contents
	matches []match
}

// deployPlan is what Init has found out about how the project is deployed.
type deployPlan struct {
	root   string // The project's folder.
	folder base   // The new file's folder.
	chosen []deployment
	// isUnsure is true if the choice is only a suggestion, which the file has as a comment.
	isUnsure bool
	// reasons are whole sentences that explain the choice.
	reasons  []string
	warnings []string
}

// planDeploy chooses the manifests that run the project's images, and gives the images the names that they use.
func planDeploy(ctx context.Context, images []spec.Image, root string, folder base) *deployPlan {
	plan := &deployPlan{root: root, folder: folder}
	candidates := candidatesOf(ctx, images, root)
	var usable, shared []deployment
	for _, set := range manifests.Sets(root) {
		each := deployment{Set: set}
		if set.Stage != manifests.Production {
			each.Contents = set.Render(ctx)
			each.matches = matchesIn(set, each.Containers, candidates, root)
		}
		switch {
		case set.Stage == manifests.Production || manifests.SoundsLikeProduction(each.namespace()):
			shared = append(shared, each)
		case len(each.Containers) > 0:
			usable = append(usable, each)
		}
	}
	slices.SortStableFunc(usable, func(a, b deployment) int {
		return cmp.Or(a.guesses()-b.guesses(), a.rank()-b.rank(), len(b.matches)-len(a.matches))
	})
	plan.choose(usable)
	for _, each := range plan.chosen {
		plan.adopt(each, images)
	}
	plan.explainTheRest(usable, shared)
	return plan
}

// guesses counts the images that the set runs only for want of another that it could mean.
func (d deployment) guesses() int {
	return len(slices.DeleteFunc(slices.Clone(d.matches), func(m match) bool { return m.likeness != onlyOne }))
}

// rank is lower for manifests that suit a development cluster better.
func (d deployment) rank() int {
	switch {
	case d.Stage == manifests.OtherPlace:
		return 4
	case d.Stage == manifests.Development:
		return 0
	case filepath.Base(d.Folder) == "default": // kubebuilder's name for the whole.
		return 1
	case d.IsPart:
		return 3
	}
	return 2
}

// namespace is that of the workloads that run the project's images, if the manifests name one.
func (d deployment) namespace() string {
	var name string
	for _, each := range d.matches {
		name = cmp.Or(name, each.container.Namespace)
	}
	if name == "" && len(d.Namespaces) == 1 && d.Kind != manifests.Chart {
		name = slices.Collect(maps.Keys(d.Namespaces))[0]
	}
	if !isNamespace(name) {
		return "" // It is a template's variable.
	}
	return name
}

// choose takes the best set for each image. With no set that is sure, it suggests the best of the others.
func (p *deployPlan) choose(ranked []deployment) {
	var covered []*candidate
	for _, each := range ranked {
		overlaps := slices.ContainsFunc(each.matches, func(m match) bool { return slices.Contains(covered, m.image) })
		if len(each.matches) == 0 || overlaps || each.Stage == manifests.OtherPlace {
			continue
		}
		p.chosen = append(p.chosen, each)
		for _, m := range each.matches {
			covered = append(covered, m.image)
		}
	}
	if len(p.chosen) > 0 || len(ranked) == 0 {
		return
	}
	best := max(0, slices.IndexFunc(ranked, func(each deployment) bool { return len(each.matches) > 0 }))
	p.chosen, p.isUnsure = ranked[best:best+1], true
}

// adopt takes a chosen set's names, and says what the user should check.
func (p *deployPlan) adopt(chosen deployment, images []spec.Image) {
	where := p.describe(chosen)
	var own, others, guesses []string
	for _, each := range chosen.matches {
		if reason := each.rename(images, where); reason != "" {
			guesses = append(guesses, reason)
		}
		own = append(own, each.image.Name)
	}
	for _, each := range chosen.Containers {
		isOwn := slices.ContainsFunc(chosen.matches, func(m match) bool { return isSameImage(m.container, each) })
		if !isOwn && !slices.Contains(others, each.Typed) && (len(own) == 0 || !isThirdParty(each.Typed, nil)) {
			others = append(others, each.Typed)
		}
	}
	switch {
	case len(own) == 0:
		p.explain("`deploy:` is a comment, since none of the images in %s is clearly built here: %s. "+
			"Make the names agree, and take the # signs off.", where, some(others))
	case p.isUnsure:
		p.explain("`deploy:` is a comment, since %s may be for a cluster that others share. "+
			"If it suits yours, take the # signs off.", where)
	default:
		p.explain("dev deploys %s, for %s.", where, some(own))
	}
	p.reasons = append(p.reasons, guesses...)
	if len(own) > 0 && len(others) > 0 && len(own) < len(images) {
		p.explain("It also runs %s. If that is built here, use its name under `images:`.", some(others))
	}
	p.addCaveats(chosen)
}

func (p *deployPlan) addCaveats(chosen deployment) {
	where := p.describe(chosen)
	switch {
	case needsMakeManifests(chosen.Set, p.root):
		p.explain("`make manifests` writes the CRDs and the role, so they are not watched. " +
			"After you change an RBAC marker, have dev deploy again.")
	case chosen.Unrendered != nil:
		p.warnings = append(p.warnings, fmt.Sprintf(
			"check the names and the namespace, since %s could not be rendered: %s", where, chosen.Unrendered))
	}
	if name := chosen.namespace(); name != "" && name != p.namespace() {
		p.warnings = append(p.warnings, fmt.Sprintf(
			"%s is for the namespace %s, but dev follows only %s; pass -A", where, name, p.namespace()))
	}
}

func (p *deployPlan) explainTheRest(usable, shared []deployment) {
	unchosen := func(all []deployment) (paths []string) {
		for _, each := range all {
			isChosen := func(chosen deployment) bool { return chosen.Folder == each.Folder && chosen.Kind == each.Kind }
			if !each.IsPart && !slices.ContainsFunc(p.chosen, isChosen) {
				paths = append(paths, p.short(each.Folder))
			}
		}
		return paths
	}
	if paths := unchosen(shared); len(paths) > 0 {
		p.explain("Not deployed, as it looks like production or staging: %s.", some(paths))
	}
	if paths := unchosen(usable); len(paths) > 0 {
		p.explain("Also found, and not deployed: %s.", some(paths))
	}
}

func (p *deployPlan) explain(format string, args ...any) {
	p.reasons = append(p.reasons, fmt.Sprintf(format, args...))
}

// namespace is the first that a chosen set names.
func (p *deployPlan) namespace() (name string) {
	for _, each := range p.chosen {
		name = cmp.Or(name, each.namespace())
	}
	return name
}

func (p *deployPlan) describe(set deployment) string {
	if set.Folder == string(p.folder) {
		return fmt.Sprintf("the %s in this folder", set.Kind)
	}
	return fmt.Sprintf("the %s in %s", set.Kind, p.folder.relative(set.Folder))
}

func (p *deployPlan) short(path string) string {
	return strings.TrimPrefix(p.folder.relative(path), "./")
}

// some lists the first few.
func some(words []string) string {
	const shown = 5
	if len(words) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(words[:shown], ", "), len(words)-shown)
	}
	return strings.Join(words, ", ")
}
