package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/devload/devload/internal/kube"
	"github.com/devload/devload/internal/reach"
	"github.com/devload/devload/pkg/image"
)

// podCase is one container of one pod.
type podCase struct {
	pod       corev1.Pod
	container corev1.Container
	name      image.Name
	imageID   string
	stuck     bool
	reason    string
	message   string // What the kubelet says of it.
}

func (c podCase) subject() string { return "pod/" + c.pod.Namespace + "/" + c.pod.Name }

func (c podCase) host() string {
	host, _, _ := strings.Cut(string(c.name), "/")
	return host
}

func (c podCase) finding(code Code, cause, fix string, evidence ...string) Finding {
	if said := strings.TrimSuffix(c.reason+": "+c.message, ": "); said != "" {
		evidence = append(evidence, "container "+c.container.Name+": "+said)
	}
	return Finding{Code: code, Subject: c.subject(), Cause: cause, Fix: fix, Evidence: evidence}
}

// exec fails in these words on a program of another architecture, and on wasm.
const wrongFormat = "exec format error"

func (e *exam) casesOf(ctx context.Context, pod corev1.Pod) (cases []podCase) {
	if pod.DeletionTimestamp != nil || kube.IsHelper(pod) {
		return nil
	}
	for _, container := range kube.Containers(pod.Spec) {
		// Krustlet reports on the pod, and spells the reason its own way.
		c := podCase{pod: pod, container: container, stuck: pod.Status.Reason == "ImagePullBackoff", reason: pod.Status.Reason}
		c.name, _ = image.ParseName(container.Image)
		for _, status := range kube.ContainerStatuses(pod) {
			if status.Name == container.Name {
				e.readStatus(ctx, &c, status)
			}
		}
		cases = append(cases, c)
	}
	return cases
}

func (e *exam) readStatus(ctx context.Context, c *podCase, status corev1.ContainerStatus) {
	if status.State.Running != nil {
		c.imageID = kube.ImageID(status)
	}
	onImage := []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError", "CreateContainerError"}
	waiting, ended := status.State.Waiting, cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	switch {
	case waiting != nil && slices.Contains(onImage, waiting.Reason):
		c.stuck, c.reason, c.message = true, waiting.Reason, waiting.Message
		// Before Kubernetes 1.32, only an event tells what a back-off is for.
		if c.reason == "ImagePullBackOff" && !strings.Contains(c.message, "ErrImagePull") {
			c.message = cmp.Or(e.API.LastEvent(ctx, c.pod, "Failed to pull image \""+c.container.Image), c.message)
		}
	case ended != nil && ended.ExitCode != 0 && !status.Ready:
		c.reason, c.message = ended.Reason, cmp.Or(ended.Message, e.API.LastLines(ctx, c.pod, status.Name, 1))
		c.stuck = strings.Contains(c.message, wrongFormat)
	}
}

// podPatch is a strategic merge for a pod or its template.
type podPatch struct {
	Metadata struct {
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata,omitzero"`
	Spec struct {
		InitContainers   []containerPatch              `json:"initContainers,omitempty"`
		Containers       []containerPatch              `json:"containers,omitempty"`
		NodeName         json.RawMessage               `json:"nodeName,omitempty"`
		NodeSelector     map[string]string             `json:"nodeSelector,omitempty"`
		Tolerations      []corev1.Toleration           `json:"tolerations,omitempty"`
		RuntimeClassName string                        `json:"runtimeClassName,omitempty"`
		ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	} `json:"spec,omitzero"`
}

type containerPatch struct {
	Name            string            `json:"name"`
	Image           string            `json:"image,omitempty"`
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`
	Directive       string            `json:"$patch,omitempty"`
}

func (c podCase) changing(change containerPatch) (patch podPatch) {
	change.Name = c.container.Name
	if slices.ContainsFunc(c.pod.Spec.InitContainers, func(each corev1.Container) bool { return each.Name == change.Name }) {
		patch.Spec.InitContainers = []containerPatch{change}
	} else {
		patch.Spec.Containers = []containerPatch{change}
	}
	return patch
}

// owner is the workload whose template made the pod, as KIND/NAME, or empty.
func (c podCase) owner() string {
	switch owner := metav1.GetControllerOf(&c.pod); {
	case owner == nil:
	case owner.Kind == "StatefulSet", owner.Kind == "DaemonSet":
		return strings.ToLower(owner.Kind) + "/" + owner.Name
	case owner.Kind == "ReplicaSet":
		if name, ok := strings.CutSuffix(owner.Name, "-"+c.pod.Labels["pod-template-hash"]); ok {
			return "deployment/" + name
		}
	}
	return ""
}

func (e *exam) kubectl(c podCase, args ...string) string {
	return string(reach.Command(slices.Concat([]string{"kubectl"}, e.kubeconfig(), []string{"--context", e.Cluster.Context, "-n", c.pod.Namespace}, args)...))
}

// patch is the command that changes the pod's workload, or else makes the pod anew, since little of a pod can change.
func (e *exam) patch(c podCase, patch podPatch) string {
	text, _ := json.Marshal(patch) // It holds only strings.
	if owner := c.owner(); owner != "" {
		return e.kubectl(c, "patch", owner, "-p", `{"spec":{"template":`+string(text)+`}}`)
	}
	return e.kubectl(c, "get", "pod", c.pod.Name, "-o", "json") + " |\n  " +
		string(reach.Command("kubectl", "patch", "--local", "-f", "-", "-o", "json", "-p", string(text))) + " |\n  " + e.kubectl(c, "replace", "--force", "-f", "-")
}

// build is the command that makes the pod's image anew. No build can take a content reference, so then the workload moves.
func (e *exam) build(c podCase, flags ...string) string {
	if c.name.IsRef() {
		return e.devload(slices.Concat([]string{"build"}, flags, []string{"--load", "--rollout", "-n", c.pod.Namespace})...)
	}
	return e.devload(slices.Concat([]string{"build", "--as", c.name.Short()}, flags, []string{"--load"})...)
}

func (e *exam) restart(c podCase) string {
	if owner := c.owner(); owner != "" {
		return e.kubectl(c, "rollout", "restart", owner)
	}
	return e.kubectl(c, "get", "pod", c.pod.Name, "-o", "json") + " | " + e.kubectl(c, "replace", "--force", "-f", "-")
}

// thenNoPull adds to a fix that puts the image on the node what keeps the pod from pulling it anyway.
func (e *exam) thenNoPull(c podCase, fix string) string {
	if c.container.ImagePullPolicy != corev1.PullAlways {
		return fix
	}
	return fix + "\n" + e.patch(c, c.changing(containerPatch{ImagePullPolicy: corev1.PullIfNotPresent}))
}
