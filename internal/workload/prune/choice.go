package prune

import (
	"slices"
	"strings"

	"github.com/devload/devload/internal/store"
	"github.com/devload/devload/internal/workload/nodestate"
)

// Policy says which builds to remove. None is removed while it is in use.
type Policy struct {
	Filter Filter
	Keep   int  // This many of each repository's newest superseded builds stay.
	All    bool // Current builds go too.
}

// nodeChoice is what a policy means for one node.
type nodeChoice struct {
	Removed []Build
	Names   []string // These names are to be deleted.
	Kept    []Build  // Policy.All asks for these builds, but they are in use.
}

// chooseOn applies a policy to a node.
func chooseOn(node nodestate.Inventory, use *Use, policy Policy) (choice nodeChoice) {
	counted := map[string]int{}
	for _, build := range buildsOn(node, use) {
		if !policy.Filter.takes(build) || !build.Superseded && !policy.All {
			continue
		}
		counted[build.Ref.Repository()]++
		if policy.All && !build.InUse {
			build = policy.claim(build, node)
		}
		switch {
		case build.InUse && policy.All:
			choice.Kept = append(choice.Kept, build)
		case !build.InUse && counted[build.Ref.Repository()] > policy.Keep:
			choice.Removed = append(choice.Removed, build)
			choice.Names = append(choice.Names, build.own...)
			for _, ref := range build.refs {
				choice.Names = append(choice.Names, string(ref))
			}
		}
	}
	choice.Names = withLeftovers(node, choice.Removed, choice.Names)
	return choice
}

// claim prepares a build for removal with its tags. A tag that was not asked for counts as a use.
func (p Policy) claim(build Build, node nodestate.Inventory) Build {
	for _, name := range build.Names {
		switch {
		case name.Tag() == "": // No user has chosen a name that has only a digest.
		case !p.Filter.takesName(name) && !p.Filter.takesRef(build) && !store.IsOneOff(string(name)):
			build.InUse, build.UsedBy = true, "its other name "+name.Short()
		case !keepsLabels(node) && !node.IsUsersEngine && !slices.Contains(build.own, string(name)):
			build.own = append(build.own, string(name)) // Without labels, such a tag counts as devload's.
		}
	}
	return build
}

// withLeftovers adds the names that would keep the removed builds on the disk, and the names that killed loads left.
func withLeftovers(node nodestate.Inventory, removed []Build, names []string) []string {
	var removedIDs []string
	for _, build := range removed {
		removedIDs = append(removedIDs, build.ID.String())
	}
	// A load that was killed leaves these names behind. A load that is still running recovers from their loss.
	for _, record := range node.Images {
		if record.Ours && store.IsDeltaCarrier(record.Name) {
			names = append(names, record.Name)
			removedIDs = append(removedIDs, record.ID.String())
		}
	}
	// CRI's record of an image's ID would keep the image on the disk, so it is deleted with the image's last name.
	for _, record := range node.Images {
		holds := func(other store.Record) bool {
			isName := !strings.HasPrefix(other.Name, "sha256:")
			return other.ID == record.ID && isName && !slices.Contains(names, other.Name)
		}
		if slices.Contains(removedIDs, record.Name) && !slices.ContainsFunc(node.Images, holds) {
			names = append(names, record.Name)
		}
	}
	return names
}

// confirmed returns the part of a choice that a later listing of its node shows to be gone.
func (c nodeChoice) confirmed(after nodestate.Inventory) nodeChoice {
	left := store.NamesOf(after.Images)
	stays := func(name string) bool { return after.Err != nil || slices.Contains(left, name) }
	c.Names = slices.DeleteFunc(slices.Clone(c.Names), stays)
	c.Removed = slices.DeleteFunc(slices.Clone(c.Removed), func(build Build) bool { return stays(string(build.Ref)) })
	return c
}
