package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Reconciler is the object with which Flux or Argo CD keeps a workload as its manifest in Git says.
//
// Both set back the fields that the manifest has. Flux also removes the fields of managers whose names start with
// "kubectl". Neither touches a field that the manifest lacks and that has no manager, as after Disown.
type Reconciler struct {
	Kind      ReconcilerKind
	Namespace string // Empty if the workload does not say.
	Name      string // Empty if the workload does not say.
}

// ReconcilerKind is the tool and its kind of object, as a message calls them.
type ReconcilerKind string

// The kinds of reconciler.
const (
	FluxKustomization ReconcilerKind = "Flux's Kustomization"
	FluxHelmRelease   ReconcilerKind = "Flux's HelmRelease"
	ArgoApplication   ReconcilerKind = "Argo CD's Application"
)

func (r Reconciler) String() string { return strings.TrimSpace(string(r.Kind) + " " + r.Name) }

// Reconciler goes by the marks that the tools leave, since neither makes itself a workload's owner.
func (w Workload) Reconciler() (_ Reconciler, isManaged bool) {
	const kustomize, helm = "kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/"
	says := func(key, value string) bool {
		return strings.EqualFold(w.Annotations[key], value) || strings.EqualFold(w.Labels[key], value)
	}
	isExcluded := says(kustomize+"reconcile", "disabled") ||
		says(kustomize+"ssa", "Ignore") || says(kustomize+"ssa", "IfNotPresent")
	if name := w.Labels[kustomize+"name"]; name != "" && !isExcluded {
		return Reconciler{FluxKustomization, w.Labels[kustomize+"namespace"], name}, true
	}
	if name := w.Labels[helm+"name"]; name != "" && !says(helm+"driftDetection", "disabled") {
		return Reconciler{FluxHelmRelease, w.Labels[helm+"namespace"], name}, true
	}
	return w.argoApplication()
}

// fieldManagers are the names under which each kind of reconciler writes.
var fieldManagers = map[ReconcilerKind][]string{
	FluxKustomization: {"kustomize-controller"},
	FluxHelmRelease:   {"helm-controller"},
	ArgoApplication:   {"argocd-controller", "argocd-application-controller"},
}

func (w Workload) isWrittenBy(kind ReconcilerKind) bool {
	return slices.ContainsFunc(w.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return slices.Contains(fieldManagers[kind], entry.Manager)
	})
}

func (w Workload) argoApplication() (_ Reconciler, isManaged bool) {
	tracked, _, _ := strings.Cut(w.Annotations["argocd.argoproj.io/tracking-id"], ":")
	name := cmp.Or(tracked, w.Labels["argocd.argoproj.io/instance"])
	if name == "" && !w.isWrittenBy(ArgoApplication) {
		return Reconciler{}, false
	}
	// Before version 3, Argo CD marks its objects with this label, which most Helm charts set too.
	found := Reconciler{Kind: ArgoApplication, Name: cmp.Or(name, w.Labels["app.kubernetes.io/instance"])}
	if namespace, own, isQualified := strings.Cut(found.Name, "_"); isQualified {
		found.Namespace, found.Name = namespace, own
	}
	return found, true
}

// MayDeclarePullPolicy is false only if the workload's applied manifest is known to leave pull policies to the default.
func (w Workload) MayDeclarePullPolicy() bool {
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

// reconcilerObject holds the settings, of all three kinds, that say whether a change by hand is undone.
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

// Reverts reports whether a workload's reconciler undoes changes by hand. One that cannot be read is taken to do so.
func (c *Client) Reverts(ctx context.Context, r Reconciler, w Workload) bool {
	resource := map[ReconcilerKind]Resource[reconcilerObject]{
		FluxKustomization: {"apis/kustomize.toolkit.fluxcd.io/v1", "kustomizations"},
		FluxHelmRelease:   {"apis/helm.toolkit.fluxcd.io/v2", "helmreleases"},
		ArgoApplication:   {"apis/argoproj.io/v1alpha1", "applications"},
	}[r.Kind]
	found, err := resource.List(ctx, c, r.Namespace, Selector{Fields: "metadata.name=" + r.Name})
	if apierrors.IsNotFound(err) || err == nil && len(found) == 0 {
		// Either the tool runs in another cluster, or its marks were only copied, as from `flux build`.
		return w.isWrittenBy(r.Kind)
	}
	return err != nil || slices.ContainsFunc(found, func(object reconcilerObject) bool {
		spec, automated := object.Spec, object.Spec.SyncPolicy.Automated
		switch r.Kind {
		case ArgoApplication:
			return automated.SelfHeal && (automated.Enabled == nil || *automated.Enabled)
		case FluxHelmRelease:
			return !spec.Suspend && spec.DriftDetection.Mode == "enabled"
		default:
			return !spec.Suspend
		}
	})
}
