package prune

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/pkg/image"
)

// Use is what the cluster's pods and workloads need. The zero value needs nothing.
type Use struct {
	named   map[image.Name]bool
	running map[running]bool
}

// running is an image, as a container's status gives it, on a node.
type running struct{ node, imageID string }

// ReadUse looks at every namespace, since all share the nodes. ReplicaSets are left
// out: the old ones would keep every build, and the current ones have pods.
func ReadUse(ctx context.Context, api *kube.Client) (Use, error) {
	contents, err := api.Contents(ctx, "")
	err = cmp.Or(err, contents.Forbidden)
	if err != nil {
		return Use{}, fmt.Errorf("find out which images are in use, in all namespaces: %w", err)
	}
	use := Use{named: map[image.Name]bool{}, running: map[running]bool{}}
	for _, pod := range contents.Pods {
		use.add(pod.Spec)
		for _, status := range append(kube.ContainerStatuses(pod), pod.Status.EphemeralContainerStatuses...) {
			use.running[running{pod.Spec.NodeName, kube.ImageID(status)}] = true
		}
	}
	for _, w := range contents.Workloads {
		use.add(w.Spec.Template.Spec)
	}
	return use, nil
}

// Spare counts a name as needed. The Use must come from ReadUse.
func (u Use) Spare(name image.Name) { u.named[name] = true }

func (u Use) add(spec corev1.PodSpec) {
	for _, field := range kube.ImageFields(spec) {
		if name, err := image.ParseName(field.Image); err == nil {
			u.named[name] = true
		}
	}
}
