package doctor

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/image"
)

// removed is the value with which a merge takes a field away.
var removed = json.RawMessage("null")

// changing returns the merge that sets these fields of the case's container, or of the volume that it waits for.
func (c podCase) changing(fields workload.ContainerMerge) (merge workload.Merge) {
	role := workload.RoleContainer
	fields.Name = c.container.Name
	switch {
	case c.volume != "":
		role, fields.Name = workload.RoleVolume, c.volume
	case slices.ContainsFunc(c.pod.Spec.InitContainers, func(i corev1.Container) bool { return i.Name == fields.Name }):
		role = workload.RoleInitContainer
	}
	merge.Add(role, fields)
	return merge
}

// owner returns the workload whose template made the pod. It returns nothing if that template cannot be changed.
func (c podCase) owner() (kind workload.Kind, name string) {
	owner := metav1.GetControllerOf(&c.pod)
	switch {
	case owner == nil:
	case owner.Kind == "StatefulSet", owner.Kind == "DaemonSet":
		return workload.Kind(strings.ToLower(owner.Kind)), owner.Name
	case owner.Kind == "ReplicaSet":
		name, ofDeployment := strings.CutSuffix(owner.Name, "-"+c.pod.Labels["pod-template-hash"])
		if ofDeployment {
			return workload.Deployment, name
		}
	}
	return "", ""
}

func (e *exam) kubectl(c podCase, args ...string) string {
	target := []string{"--context", e.Cluster.Context, "-n", c.pod.Namespace}
	return string(shell.Command(slices.Concat([]string{"kubectl"}, e.kubeconfig(), target, args)...))
}

// change is the command that changes the pod's workload, or else makes the pod anew, since little of a pod can change.
func (e *exam) change(c podCase, merge workload.Merge) string {
	if kind, name := c.owner(); kind != "" {
		return e.kubectl(c, "patch", string(kind)+"/"+name, "-p", string(merge.For(kind).JSON())) + e.thenReplace(c)
	}
	return strings.Join([]string{
		e.kubectl(c, "get", "pod", c.pod.Name, "-o", "json"),
		string(shell.Command("kubectl", "patch", "--local", "-f", "-", "-o", "json", "-p", string(merge.JSON()))),
		e.kubectl(c, "replace", "--force", "-f", "-"),
	}, " |\n  ")
}

func (e *exam) restart(c podCase) string {
	if kind, name := c.owner(); kind != "" {
		return e.kubectl(c, "rollout", "restart", string(kind)+"/"+name) + e.thenReplace(c)
	}
	return e.kubectl(c, "get", "pod", c.pod.Name, "-o", "json") + " | " + e.kubectl(c, "replace", "--force", "-f", "-")
}

// restartFromNode follows a load of a new build. A pod that always pulls would pass that build over.
func (e *exam) restartFromNode(c podCase) string {
	if c.container.ImagePullPolicy == corev1.PullAlways {
		return e.stopPulling(c)
	}
	return e.restart(c)
}

func (e *exam) stopPulling(c podCase) string {
	return e.change(c, c.changing(workload.ContainerMerge{ImagePullPolicy: corev1.PullIfNotPresent}))
}

// thenReplace follows a change of a template. A StatefulSet waits for ever for a stuck pod, and does not replace it.
func (e *exam) thenReplace(c podCase) string {
	if kind, _ := c.owner(); c.stuckAt == notStuck || kind != workload.StatefulSet {
		return ""
	}
	return "\n" + e.kubectl(c, "delete", "pod", c.pod.Name, "--ignore-not-found", "--wait=false")
}

// thenNoPull follows a fix that puts the image on the node. It keeps the pod from pulling the image anyway.
func (e *exam) thenNoPull(c podCase, fix string) string {
	if c.container.ImagePullPolicy != corev1.PullAlways {
		return fix
	}
	return fix + "\n" + e.stopPulling(c)
}

// useImage is the command that points the pod at another image, which its node has.
func (e *exam) useImage(c podCase, name image.Name) string {
	change := workload.ContainerMerge{Image: name.Short()}
	if c.container.ImagePullPolicy == corev1.PullAlways {
		change.ImagePullPolicy = corev1.PullIfNotPresent
	}
	return e.change(c, c.changing(change))
}
