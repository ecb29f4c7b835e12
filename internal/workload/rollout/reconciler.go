package rollout

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
)

// reconciler is the object with which Flux or Argo CD keeps a workload as its manifest in Git says.
//
// Both set back the fields that the manifest has. Flux also removes the fields of managers whose names start with
// "kubectl". Neither touches a field that the manifest lacks and that has no manager, as after disown.
type reconciler struct {
	kind            reconcilerKind
	namespace, name string // Each is empty if the workload's marks do not give it.
}

func (r reconciler) String() string { return strings.TrimSpace(r.kind.title + " " + r.name) }

// reconcilerKind is what devload knows about one kind of reconciler.
type reconcilerKind struct {
	title         string
	resource      kube.Resource[reconcilerObject]
	fieldManagers []string // The tool writes under these names.
	undoesChanges func(reconcilerObject) bool
	howToPause    string
}

// reconcilerObject holds the settings, of all kinds, that say whether a change by hand is undone.
type reconcilerObject struct {
	Spec struct {
		Suspend        bool
		DriftDetection struct{ Mode string }
		SyncPolicy     struct {
			Automated struct {
				Enabled  *bool
				SelfHeal bool
			}
		}
	}
}

var fluxKustomization = reconcilerKind{
	title: "Flux's Kustomization",
	resource: kube.Resource[reconcilerObject]{
		Root: "apis/kustomize.toolkit.fluxcd.io/v1", Plural: "kustomizations",
	},
	fieldManagers: []string{"kustomize-controller"},
	undoesChanges: func(o reconcilerObject) bool { return !o.Spec.Suspend },
	howToPause:    "run `flux suspend kustomization`",
}

var fluxHelmRelease = reconcilerKind{
	title:         "Flux's HelmRelease",
	resource:      kube.Resource[reconcilerObject]{Root: "apis/helm.toolkit.fluxcd.io/v2", Plural: "helmreleases"},
	fieldManagers: []string{"helm-controller"},
	undoesChanges: func(o reconcilerObject) bool { return !o.Spec.Suspend && o.Spec.DriftDetection.Mode == "enabled" },
	howToPause:    "run `flux suspend helmrelease`",
}

var argoApplication = reconcilerKind{
	title:         "Argo CD's Application",
	resource:      kube.Resource[reconcilerObject]{Root: "apis/argoproj.io/v1alpha1", Plural: "applications"},
	fieldManagers: []string{"argocd-controller", "argocd-application-controller"},
	undoesChanges: func(o reconcilerObject) bool {
		automated := o.Spec.SyncPolicy.Automated
		return automated.SelfHeal && (automated.Enabled == nil || *automated.Enabled)
	},
	howToPause: "turn the Application's selfHeal off",
}

// reconcilerOf reads the marks that the tools leave, since neither tool makes itself a workload's owner.
func reconcilerOf(w workload.Workload) (_ reconciler, isManaged bool) {
	const kustomize, helm = "kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/"
	says := func(key, value string) bool {
		return strings.EqualFold(w.Annotations[key], value) || strings.EqualFold(w.Labels[key], value)
	}
	isExcluded := says(kustomize+"reconcile", "disabled") ||
		says(kustomize+"ssa", "Ignore") || says(kustomize+"ssa", "IfNotPresent")
	if name := w.Labels[kustomize+"name"]; name != "" && !isExcluded {
		return reconciler{fluxKustomization, w.Labels[kustomize+"namespace"], name}, true
	}
	if name := w.Labels[helm+"name"]; name != "" && !says(helm+"driftDetection", "disabled") {
		return reconciler{fluxHelmRelease, w.Labels[helm+"namespace"], name}, true
	}
	return argoApplicationOf(w)
}

func argoApplicationOf(w workload.Workload) (_ reconciler, isManaged bool) {
	tracked, _, _ := strings.Cut(w.Annotations["argocd.argoproj.io/tracking-id"], ":")
	name := cmp.Or(tracked, w.Labels["argocd.argoproj.io/instance"])
	if name == "" && !argoApplication.hasWritten(w) {
		return reconciler{}, false
	}
	// Before version 3, Argo CD marks its objects with this label, which most Helm charts set too.
	found := reconciler{kind: argoApplication, name: cmp.Or(name, w.Labels["app.kubernetes.io/instance"])}
	if namespace, own, isQualified := strings.Cut(found.name, "_"); isQualified {
		found.namespace, found.name = namespace, own
	}
	return found, true
}

func (k reconcilerKind) hasWritten(w workload.Workload) bool {
	return slices.ContainsFunc(w.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return slices.Contains(k.fieldManagers, entry.Manager)
	})
}

// reverts reports whether the reconciler undoes changes by hand. If it cannot be read, it is assumed to do so.
func (r reconciler) reverts(ctx context.Context, api *kube.Client, w workload.Workload) bool {
	found, err := r.kind.resource.List(ctx, api, r.namespace, kube.Selector{Fields: "metadata.name=" + r.name})
	if apierrors.IsNotFound(err) || err == nil && len(found) == 0 {
		// Either the tool runs in another cluster, or its marks were only copied, as from `flux build`.
		return r.kind.hasWritten(w)
	}
	return err != nil || slices.ContainsFunc(found, r.kind.undoesChanges)
}
