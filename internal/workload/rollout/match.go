package rollout

import (
	"path"
	"slices"

	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/internal/workload/livesync"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

// use is a container or a volume that has one of the images.
type use struct {
	field workload.ImageField
	image loaders.ImageReport
	// keepsTag is true if the field is to name the image's tag, and not its content reference.
	keepsTag bool
	synced   *livesync.Ledger // It is nil unless the image is synced.
}

func (o Options) usesOf(w workload.Workload, images []loaders.ImageReport) (uses []use) {
	_, isReconciled := reconcilerOf(w)
	for _, field := range workload.ImageFields(w.Spec.Template.Spec) {
		remembered := image.Name(w.Annotations[nameKey(field)])
		if meant := o.meantBy(parsed(field.Image), remembered, images); len(meant) > 0 && o.includes(meant[0]) {
			found := o.useOf(field, meant[0])
			// Flux, Argo CD or the next apply would undo any other name, and so start the pods once more.
			isSetBack := isReconciled || o.IsReapplied
			found.keepsTag = found.keepsTag || isSetBack && parsed(field.Image) == found.image.Name
			uses = append(uses, found)
		}
	}
	return uses
}

func (o Options) includes(loaded loaders.ImageReport) bool {
	return o.only == "" || o.only == loaded.Name
}

func (o Options) useOf(field workload.ImageField, loaded loaders.ImageReport) use {
	found := use{field: field, image: loaded, keepsTag: o.Mode == Restart}
	if o.Synced != nil && o.Synced.Covers(loaded.OwnName()) {
		found.keepsTag, found.synced = true, o.Synced
	}
	return found
}

// parsed returns an empty name if the text is not a valid one.
func parsed(written string) image.Name {
	name, _ := image.ParseName(written)
	return name
}

// meantBy returns the images that a container's current image name stands for.
// If that is a content reference, remembered is the name that an earlier rollout replaced with it.
func (o Options) meantBy(current, remembered image.Name, images []loaders.ImageReport) []loaders.ImageReport {
	matching := func(from []loaders.ImageReport, fits func(loaders.ImageReport) bool) []loaders.ImageReport {
		return slices.DeleteFunc(slices.Clone(from), func(each loaders.ImageReport) bool {
			return current == "" || !fits(each)
		})
	}
	isRemembered := func(each loaders.ImageReport) bool {
		return current.IsRef() && (remembered == each.Name || remembered == each.OwnName())
	}
	if o.Mode == Restart {
		return matching(images, func(each loaders.ImageReport) bool {
			return current == each.Name || isRemembered(each) && current.Repository() == each.Name.Repository()
		})
	}
	related := matching(images, func(each loaders.ImageReport) bool {
		return current.Repository() == each.Name.Repository() || current.Repository() == each.OwnName().Repository()
	})
	if len(related) == 0 {
		// An earlier rollout through a registry has changed the repository, but not its last part.
		return matching(images, func(each loaders.ImageReport) bool {
			return isRemembered(each) && path.Base(current.Repository()) == path.Base(each.OwnName().Repository())
		})
	}
	exact := matching(related, func(each loaders.ImageReport) bool {
		return current == each.Name || current == each.Source || isRemembered(each)
	})
	if len(exact) == 0 {
		exact = matching(related, func(each loaders.ImageReport) bool { return current == each.Ref })
	}
	several := slices.ContainsFunc(related, func(each loaders.ImageReport) bool { return each.Ref != related[0].Ref })
	if len(exact) > 0 || several || o.ByTag != nil && o.ByTag(related[0].OwnName().Repository()) {
		return exact
	}
	return related
}
