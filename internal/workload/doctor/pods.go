package doctor

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/internal/driver/kube"
)

// ListPods returns the pods of a namespace, or if it is empty, all that the user may list. api may be nil.
func ListPods(ctx context.Context, api *kube.Client, namespace string) ([]corev1.Pod, error) {
	if api == nil {
		return nil, nil
	}
	if namespace == "" {
		return api.VisiblePods(ctx, kube.Selector{})
	}
	return kube.Pods.List(ctx, api, namespace, kube.Selector{})
}

// FindPod returns the pods that the user means by POD, pod/POD, or a finding's subject, pod/NAMESPACE/POD.
// scope gives the namespace for the first two forms. api may be nil.
func FindPod(
	ctx context.Context, api *kube.Client, scope func(*kube.Client) string, typed string,
) ([]corev1.Pod, error) {
	if api == nil {
		return nil, problem.Usage.Errorf(
			"a pod is read from the API server, which --cluster does without; use --context")
	}
	namespace, name := scope(api), strings.TrimPrefix(typed, "pod/")
	if before, after, hasBoth := strings.Cut(name, "/"); hasBoth {
		namespace, name = before, after
	}
	pods, err := kube.Pods.List(ctx, api, namespace, kube.Selector{Fields: "metadata.name=" + name})
	if err == nil && len(pods) == 0 {
		return nil, problem.Usage.Errorf("there is no pod %q; check -n, or pass -A", typed)
	}
	return pods, err
}
