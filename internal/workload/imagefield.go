package workload

import corev1 "k8s.io/api/core/v1"

// Role is what a pod does with an image.
type Role string

// The roles, as a message calls them.
const (
	RoleContainer     Role = "container"
	RoleSidecar       Role = "sidecar"
	RoleInitContainer Role = "init container"
	RoleVolume        Role = "volume"
)

// ImageField is a place in a pod's spec that names an image.
type ImageField struct {
	Role   Role
	Name   string // It is the container's or the volume's name.
	Image  string
	Policy corev1.PullPolicy
}

func (f ImageField) String() string { return string(f.Role) + " " + f.Name }

// ImageFields lists all places in a pod's spec that name an image.
func ImageFields(spec corev1.PodSpec) (fields []ImageField) {
	for _, container := range spec.InitContainers {
		role := RoleInitContainer
		if container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			role = RoleSidecar
		}
		fields = append(fields, ImageField{role, container.Name, container.Image, container.ImagePullPolicy})
	}
	for _, container := range spec.Containers {
		fields = append(fields, ImageField{RoleContainer, container.Name, container.Image, container.ImagePullPolicy})
	}
	for _, volume := range spec.Volumes {
		if source := volume.Image; source != nil {
			fields = append(fields, ImageField{RoleVolume, volume.Name, source.Reference, source.PullPolicy})
		}
	}
	return fields
}

// In returns the same place in another spec, or the zero value.
func (f ImageField) In(spec corev1.PodSpec) ImageField {
	for _, other := range ImageFields(spec) {
		if other.Role == f.Role && other.Name == f.Name {
			return other
		}
	}
	return ImageField{}
}
