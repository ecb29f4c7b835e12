package doctor

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/driver/shell"
	"github.com/devload/devload/pkg/image"
)

// podPatch is a strategic merge for a pod or its template.
type podPatch struct {
	Metadata struct {
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata,omitzero"`
	Spec struct {
		InitContainers   []containerPatch              `json:"initContainers,omitempty"`
		Containers       []containerPatch              `json:"containers,omitempty"`
		Volumes          []corev1.Volume               `json:"volumes,omitempty"`
		NodeName         json.RawMessage               `json:"nodeName,omitempty"`
		NodeSelector     map[string]string             `json:"nodeSelector,omitempty"`
		Tolerations      []corev1.Toleration           `json:"tolerations,omitempty"`
		RuntimeClassName string                        `json:"runtimeClassName,omitempty"`
		ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	} `json:"spec,omitzero"`
}

type containerPatch struct {
	Name            string                  `json:"name"`
	Image           string                  `json:"image,omitempty"`
	ImagePullPolicy corev1.PullPolicy       `json:"imagePullPolicy,omitempty"`
	Command         json.RawMessage         `json:"command,omitempty"`
	Args            json.RawMessage         `json:"args,omitempty"`
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`
	Directive       string                  `json:"$patch,omitempty"`
}

// removed is the value with which a patch takes a field away.
var removed = json.RawMessage("null")

func (c podCase) changing(change containerPatch) (patch podPatch) {
	change.Name = c.container.Name
	isThis := func(each corev1.Container) bool { return each.Name == change.Name }
	switch {
	case c.volume != "":
		volume := corev1.Volume{Name: c.volume}
		volume.Image = &corev1.ImageVolumeSource{Reference: change.Image, PullPolicy: change.ImagePullPolicy}
		patch.Spec.Volumes = []corev1.Volume{volume}
	case slices.ContainsFunc(c.pod.Spec.InitContainers, isThis):
		patch.Spec.InitContainers = []containerPatch{change}
	default:
		patch.Spec.Containers = []containerPatch{change}
	}
	return patch
}

// owner is the workload whose template made the pod, as KIND/NAME, or empty.
func (c podCase) owner() string {
	owner := metav1.GetControllerOf(&c.pod)
	switch {
	case owner == nil:
	case owner.Kind == "StatefulSet", owner.Kind == "DaemonSet":
		return strings.ToLower(owner.Kind) + "/" + owner.Name
	case owner.Kind == "ReplicaSet":
		name, ofDeployment := strings.CutSuffix(owner.Name, "-"+c.pod.Labels["pod-template-hash"])
		if ofDeployment {
			return "deployment/" + name
		}
	}
	return ""
}

func (e *exam) kubectl(c podCase, args ...string) string {
	target := []string{"--context", e.Cluster.Context, "-n", c.pod.Namespace}
	return string(shell.Command(slices.Concat([]string{"kubectl"}, e.kubeconfig(), target, args)...))
}

// patch is the command that changes the pod's workload, or else makes the pod anew, since little of a pod can change.
func (e *exam) patch(c podCase, patch podPatch) string {
	text, _ := json.Marshal(patch) // It holds only strings and numbers.
	if c.owner() != "" {
		return e.kubectl(c, "patch", c.owner(), "-p", `{"spec":{"template":`+string(text)+`}}`) + e.thenReplace(c)
	}
	return strings.Join([]string{
		e.kubectl(c, "get", "pod", c.pod.Name, "-o", "json"),
		string(shell.Command("kubectl", "patch", "--local", "-f", "-", "-o", "json", "-p", string(text))),
		e.kubectl(c, "replace", "--force", "-f", "-"),
	}, " |\n  ")
}

func (e *exam) restart(c podCase) string {
	if c.owner() != "" {
		return e.kubectl(c, "rollout", "restart", c.owner()) + e.thenReplace(c)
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
	return e.patch(c, c.changing(containerPatch{ImagePullPolicy: corev1.PullIfNotPresent}))
}

// thenReplace follows a change of a template. A StatefulSet waits for ever for a stuck pod, and does not replace it.
func (e *exam) thenReplace(c podCase) string {
	if c.stuckAt == notStuck || !strings.HasPrefix(c.owner(), "statefulset/") {
		return ""
	}
	return "\n" + e.kubectl(c, "delete", "pod", c.pod.Name, "--ignore-not-found", "--wait=false")
}

// thenNoPull adds to a fix that puts the image on the node what keeps the pod from pulling it anyway.
func (e *exam) thenNoPull(c podCase, fix string) string {
	if c.container.ImagePullPolicy != corev1.PullAlways {
		return fix
	}
	return fix + "\n" + e.stopPulling(c)
}

// useImage is the command that points the pod at another image, which its node has.
func (e *exam) useImage(c podCase, name image.Name) string {
	change := containerPatch{Image: name.Short()}
	if c.container.ImagePullPolicy == corev1.PullAlways {
		change.ImagePullPolicy = corev1.PullIfNotPresent
	}
	return e.patch(c, c.changing(change))
}
