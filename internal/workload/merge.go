package workload

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
)

// Merge is the body of a strategic merge: the fields to set in a pod, in a template or in a workload.
// A rollout sends one as its change, and doctor prints one in a fix.
type Merge struct {
	Metadata struct {
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		Labels          map[string]string `json:"labels,omitempty"`
		Annotations     map[string]string `json:"annotations,omitempty"`
	} `json:"metadata,omitzero"`
	Spec struct {
		JobTemplate      *Merge                        `json:"jobTemplate,omitempty"`
		Template         *Merge                        `json:"template,omitempty"`
		InitContainers   []ContainerMerge              `json:"initContainers,omitempty"`
		Containers       []ContainerMerge              `json:"containers,omitempty"`
		Volumes          []corev1.Volume               `json:"volumes,omitempty"`
		NodeName         json.RawMessage               `json:"nodeName,omitempty"`
		NodeSelector     map[string]string             `json:"nodeSelector,omitempty"`
		Tolerations      []corev1.Toleration           `json:"tolerations,omitempty"`
		RuntimeClassName string                        `json:"runtimeClassName,omitempty"`
		ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	} `json:"spec,omitzero"`
}

// ContainerMerge is the fields to set in the container that has this Name.
type ContainerMerge struct {
	Name            string                  `json:"name"`
	Image           string                  `json:"image,omitempty"`
	ImagePullPolicy corev1.PullPolicy       `json:"imagePullPolicy,omitempty"`
	Command         json.RawMessage         `json:"command,omitempty"`
	Args            json.RawMessage         `json:"args,omitempty"`
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`
	Directive       string                  `json:"$patch,omitempty"`
}

// Add puts the fields of a container, or of an image volume, into a pod's merge.
func (m *Merge) Add(role Role, fields ContainerMerge) {
	switch role {
	case RoleContainer:
		m.Spec.Containers = append(m.Spec.Containers, fields)
	case RoleSidecar, RoleInitContainer:
		m.Spec.InitContainers = append(m.Spec.InitContainers, fields)
	case RoleVolume:
		volume := corev1.Volume{Name: fields.Name}
		volume.Image = &corev1.ImageVolumeSource{Reference: fields.Image, PullPolicy: fields.ImagePullPolicy}
		m.Spec.Volumes = append(m.Spec.Volumes, volume)
	}
}

// For turns a pod's merge into a workload's, by putting it where that kind has its template.
func (m Merge) For(kind Kind) (outer Merge) {
	switch kind {
	case Pod:
		return m
	case CronJob:
		outer.Spec.JobTemplate = new(m.For(Job))
	default:
		outer.Spec.Template = &m
	}
	return outer
}

// JSON is the merge as the API server and `kubectl patch` take it.
func (m Merge) JSON() []byte {
	text, _ := json.Marshal(m) // It holds only strings and numbers.
	return text
}
