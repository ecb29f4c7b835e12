package rollout

import (
	"context"
	"fmt"

	"github.com/devload/devload/internal/driver/kube"
)

// refuseIfReverted returns an error for a change that Flux or Argo CD would undo, perhaps only minutes later.
// A workload that names the image's tag needs no such change: it keeps the tag, and its pods are replaced.
func (r *Rollout) refuseIfReverted(ctx context.Context, change kube.Change) error {
	reconciler, isManaged := r.Workload.Reconciler()
	if !isManaged {
		return nil
	}
	for _, u := range r.uses {
		wanted, isChanged := changedField(change, u.field)
		// A bare pod whose change is undone restarts once more, and then has the image under its tag.
		if !isChanged || r.Workload.Kind == kube.KindPod && u.leadsToImage(u.field) {
			continue
		}
		var what, fix string
		switch {
		case wanted.Image != u.field.Image:
			what = fmt.Sprintf("its %s back to %s", u.field, parsed(u.field.Image).Short())
			fix = fmt.Sprintf("name %s in its manifest, give the image the name that is there", u.image.Name.Short())
		case r.Workload.MayDeclarePullPolicy():
			what = fmt.Sprintf("the pull policy of its %s back to %s", u.field, u.field.Policy)
			fix = fmt.Sprintf("set %s in its manifest", wanted.Policy)
		default:
			continue
		}
		if !r.api.Reverts(ctx, reconciler, r.Workload) {
			return nil
		}
		return fmt.Errorf("%s would set %s, so it was not changed; %s, or %s",
			reconciler, what, fix, pauses[reconciler.Kind])
	}
	return nil
}

// pauses say how to keep each kind of reconciler from undoing a change.
var pauses = map[kube.ReconcilerKind]string{
	kube.FluxKustomization: "run `flux suspend kustomization`",
	kube.FluxHelmRelease:   "run `flux suspend helmrelease`",
	kube.ArgoApplication:   "turn the Application's selfHeal off",
}

func changedField(change kube.Change, field kube.ImageField) (wanted kube.ImageField, isChanged bool) {
	for _, each := range change.Images {
		if each.Role == field.Role && each.Name == field.Name {
			return each, true
		}
	}
	return field, false
}
