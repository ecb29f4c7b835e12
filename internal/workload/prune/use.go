package prune

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/driver/kube"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/image"
)

// Use records which images the cluster needs, as far as the cluster has been read. The zero value needs nothing.
type Use struct {
	mentions mentions
	running  map[running]string // Each value is a pod.
}

// running is an image, as a container's status gives it, on a node.
type running struct{ node, imageID string }

// readWorkloads adds the images that pods run, and the images named by pods, workloads and their earlier revisions.
// An empty namespace means all.
func (u *Use) readWorkloads(ctx context.Context, api *kube.Client, namespace string) error {
	var kinds []kube.Collection
	for _, kind := range slices.Concat(workload.TopKinds, []workload.Kind{workload.Pod, workload.ReplicaSet}) {
		kinds = append(kinds, kind.Resource().All())
	}
	kinds = append(kinds, builtIn(kube.AppsGroup, "controllerrevisions"))
	kinds = append(kinds, builtIn(kube.CoreGroup, "replicationcontrollers"))
	objects, err := api.Objects(ctx, namespace, kinds)
	return cmp.Or(u.add(objects), err)
}

// readTheRest adds what ConfigMaps and custom resources name. That costs a request for each of customKinds.
func (u *Use) readTheRest(ctx context.Context, api *kube.Client, namespace string) (customKinds int, _ error) {
	custom, discoveryErr := api.CustomKinds(ctx)
	settings := []kube.Collection{kube.ConfigMaps.All(), builtIn(kube.CoreGroup, "podtemplates")}
	objects, err := api.Objects(ctx, namespace, slices.Concat(settings, custom))
	return len(custom), cmp.Or(u.add(objects), discoveryErr, err)
}

func builtIn(root, plural string) kube.Collection {
	return kube.Resource[kube.Object]{Root: root, Plural: plural}.All()
}

// spare counts a name as needed.
func (u *Use) spare(name image.Name) { u.mentions.addName(string(name), "the last load") }

// userOf returns an object that names the image, or nothing.
func (u *Use) userOf(name image.Name) string { return u.mentions.find(name) }

func (u *Use) add(objects []kube.Object) error {
	for _, object := range objects {
		var fields map[string]any
		if err := json.Unmarshal(object.JSON, &fields); err != nil {
			return err
		}
		if object.Kind == string(workload.Pod) {
			delete(fields, "status") // What a pod runs is needed only on its own node.
			if err := u.addRunning(object); err != nil {
				return err
			}
		}
		u.mentions.addObject(fields, object.String())
	}
	return nil
}

func (u *Use) addRunning(object kube.Object) error {
	var pod corev1.Pod
	if err := json.Unmarshal(object.JSON, &pod); err != nil {
		return err
	}
	if u.running == nil {
		u.running = map[running]string{}
	}
	for _, status := range append(kube.ContainerStatuses(pod), pod.Status.EphemeralContainerStatuses...) {
		u.running[running{pod.Spec.NodeName, kube.ImageID(status)}] = object.String()
	}
	return nil
}
