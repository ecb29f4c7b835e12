package doctor

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/pkg/detect"
)

func TestACommandInAVolumeIsNotBlamedOnTheImage(t *testing.T) {
	for _, each := range []struct{ words, cause, fix string }{
		{`unable to start container process: exec: "/scripts/run": permission denied`, "volume tools", "defaultMode"},
		{"exec /scripts/run: permission denied", "volume tools", "defaultMode"},
		{"open executable: Permission denied", "volume tools", "defaultMode"},
		{"/bin/sh: 1: /scripts/run: Permission denied", "volume tools", "defaultMode"},
		{`exec: "/scripts/run": stat /scripts/run: no such file or directory`, "volume tools", "hides"},
		{`exec: "/scripts/data/run": permission denied`, "volume data", "chmod"},
		{`exec: "/scripts-old/run": permission denied`, "app:dev has", "COPY --chmod"},
	} {
		pod := ended("StartError", 128, each.words)
		pod.Spec.Volumes = []corev1.Volume{
			{Name: "tools", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{}}},
			{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		}
		pod.Spec.Containers[0].Command = []string{"/scripts/run"}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{
			{Name: "data", MountPath: "/scripts/data"},
			{Name: "tools", MountPath: "/scripts/"},
		}
		finding := findingFor(t, examOfOneNode(detect.Containerd, appName), pod)
		if !strings.Contains(finding.Cause, each.cause) || !strings.Contains(finding.Fix, each.fix) {
			t.Errorf("%q gives the cause %q and the fix %q", each.words, finding.Cause, finding.Fix)
		}
	}
}

func TestAProgramThatQuotesAnotherOnesFailureDidRun(t *testing.T) {
	for _, each := range []struct {
		status int32
		words  string
		want   Code
	}{
		{1, "plugin x: fork/exec /data/plugin: exec format error", ""},
		{1, "plugin x failed: /data/plugin: error while loading shared libraries: libz.so.1", ""},
		{1, `standard_init_linux.go:228: exec user process caused: exec format error`, PlatformMismatch},
		{1, "{\"msg\":\"exec container process `/app`: Exec format error\"}", PlatformMismatch},
		{1, "[FATAL tini (7)] exec /app failed: Exec format error", PlatformMismatch},
		{126, "/start.sh: line 3: /app: cannot execute binary file: Exec format error", PlatformMismatch},
		{127, "Error relocating /app: fcntl64: symbol not found", CommandCannotRun},
	} {
		finding := findingFor(t, examOfOneNode(detect.Containerd, appName), ended("Error", each.status, each.words))
		if finding.Code != each.want {
			t.Errorf("%q gives %q, want %q", each.words, finding.Code, each.want)
		}
	}
}
