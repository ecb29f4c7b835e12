package session

import (
	"context"
	"maps"
	"slices"

	"github.com/devload/devload/internal/project/spec"
	"github.com/devload/devload/pkg/event"
)

// warnOfChildrenLeftBehind names each image that this batch did not build, though it has changed that image's base.
// A plain load would send that image as it was.
func (b *batch) warnOfChildrenLeftBehind(ctx context.Context, builds []Build) {
	hasChanged := map[string]bool{}
	wasBuilt := map[string]bool{}
	for _, before := range b.earlier {
		wasBuilt[before.Image] = true
		hasChanged[before.Name] = slices.ContainsFunc(builds, func(now Build) bool {
			return now.entry.Name == before.Name && now.entry.Ref != before.Ref
		})
	}
	if !slices.Contains(slices.Collect(maps.Values(hasChanged)), true) {
		return // Finding an image's needs reads its files, and may run go.
	}
	for _, child := range b.request.Project.Images {
		isMember := slices.ContainsFunc(b.members, func(each Member) bool {
			return each.Alias == child.Name || slices.Contains(each.Children, child.Name)
		})
		if isMember || !wasBuilt[child.Identity()] {
			continue
		}
		needed := b.request.Project.NeededBy(ctx, []spec.Image{child}, b.options)
		at := slices.IndexFunc(needed, func(base spec.Image) bool { return hasChanged[base.Name] })
		if at >= 0 {
			event.WarnOncef(ctx, "%s still has the earlier %s; `devload build %[1]s` brings it up to date",
				child.Name, needed[at].Name)
		}
	}
}
