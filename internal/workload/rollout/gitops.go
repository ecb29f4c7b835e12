package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/workload"
)

// refuseIfReverted returns an error for a change that Flux or Argo CD would undo, perhaps only minutes later.
// A workload that names the image's tag needs no such change: it keeps the tag, and its pods are replaced.
func (r *Rollout) refuseIfReverted(ctx context.Context, change change) error {
	reconciler, isManaged := reconcilerOf(r.Workload)
	if !isManaged {
		return nil
	}
	for _, u := range r.uses {
		wanted, isChanged := changedField(change, u.field)
		// A bare pod whose change is undone restarts once more, and then has the image under its tag.
		if !isChanged || r.Workload.Kind == workload.Pod && u.leadsToImage(u.field) {
			continue
		}
		var what, fix string
		switch {
		case wanted.Image != u.field.Image:
			what = fmt.Sprintf("its %s back to %s", u.field, parsed(u.field.Image).Short())
			fix = fmt.Sprintf("name %s in its manifest, give the image the name that is there", u.image.Name.Short())
		case mayDeclarePullPolicy(r.Workload):
			what = fmt.Sprintf("the pull policy of its %s back to %s", u.field, u.field.Policy)
			fix = fmt.Sprintf("set %s in its manifest", wanted.Policy)
		default:
			continue
		}
		if !reconciler.reverts(ctx, r.api, r.Workload) {
			return nil
		}
		return fmt.Errorf("%s would set %s, so it was not changed; %s, or %s",
			reconciler, what, fix, reconciler.kind.howToPause)
	}
	return nil
}

// mayDeclarePullPolicy is false only if the workload's applied manifest is known to leave pull policies to the default.
func mayDeclarePullPolicy(w workload.Workload) bool {
	var applied []string
	if manifest := w.Annotations[corev1.LastAppliedConfigAnnotation]; manifest != "" {
		applied = append(applied, manifest)
	}
	for _, entry := range w.ManagedFields {
		if entry.Operation == metav1.ManagedFieldsOperationApply && entry.FieldsV1 != nil {
			applied = append(applied, entry.FieldsV1.String())
		}
	}
	hasPolicy := func(fields string) bool { return strings.Contains(strings.ToLower(fields), "pullpolicy") }
	return len(applied) == 0 || slices.ContainsFunc(applied, hasPolicy)
}

func changedField(change change, field workload.ImageField) (wanted workload.ImageField, isChanged bool) {
	for _, each := range change.images {
		if each.Role == field.Role && each.Name == field.Name {
			return each, true
		}
	}
	return field, false
}
