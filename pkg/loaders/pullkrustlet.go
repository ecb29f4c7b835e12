package loaders

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/base/problem"
	"github.com/devload/devload/pkg/event"
)

// absentConfigMap keeps a pod from ever getting past its volumes, which krustlet mounts after the pull.
const absentConfigMap = "devload-only-pulls"

func (p pull) runOnKrustlet(ctx context.Context) error {
	advice := "see krustlet's log for the cause"
	if p.pushed.PlainHTTP {
		advice = "krustlet must be started with --insecure-registries " + p.host()
	}
	absent := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: absentConfigMap}}
	mount := corev1.VolumeMount{Name: "absent", MountPath: "/absent"}
	spec := corev1.PodSpec{
		Volumes:    []corev1.Volume{{Name: mount.Name, VolumeSource: corev1.VolumeSource{ConfigMap: absent}}},
		Containers: p.containersLike(corev1.Container{VolumeMounts: []corev1.VolumeMount{mount}}),
	}
	if err := p.runPod(ctx, spec, p.krustletHasPulled); err != nil {
		return fmt.Errorf("%w; %s", err, advice)
	}
	if p.pushed.PlainHTTP {
		event.Warnf(ctx, "on %s, %s", p.node.Name, advice)
	}
	return nil
}

// krustletHasPulled reads the name of the pod's state, which krustlet gives as its reason.
func (p pull) krustletHasPulled(pod corev1.Pod) (bool, error) {
	switch pod.Status.Reason {
	case "", "Registered", "ImagePull":
		return false, nil
	case "ImagePullBackoff", "invalid reference format":
		return false, problem.NodeFailed.Errorf("krustlet cannot pull %s", p.name)
	case "VolumeMount":
		return true, nil
	}
	return strings.Contains(pod.Status.Reason+pod.Status.Message, absentConfigMap), nil
}
