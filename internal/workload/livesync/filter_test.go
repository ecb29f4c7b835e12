package livesync

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

// listen returns a context whose events of one kind are written to said.
func listen(t *testing.T, kind event.Kind) (_ context.Context, said *strings.Builder) {
	t.Helper()
	said = &strings.Builder{}
	return event.Listen(t.Context(), func(e event.Event) {
		if e.Kind == kind {
			said.WriteString(e.Text)
		}
	}), said
}

func TestWhatIsRolledOutForAVolume(t *testing.T) {
	const name = "docker.io/library/app:dev"
	shared := corev1.VolumeMount{Name: "shared", MountPath: "/srv/shared"}
	readOnly := corev1.VolumeMount{Name: "shared", MountPath: "/srv/shared", ReadOnly: true}
	for _, test := range []struct {
		initImage    string
		initMount    corev1.VolumeMount
		save, reason string
	}{
		{name, shared, "/a=1", "init container copy may have copied its files to the volume shared"},
		{"app:dev", shared, "/a=1", "init container copy may have copied its files to the volume shared"},
		{name, readOnly, "/a=1", ""},
		{"other", shared, "/a=1", ""},
		{"other", shared, "/srv=file", "a volume is mounted in it"},
	} {
		patch := patchOf(test.save)
		patch.BaseID = patchOf("").ID
		var pod corev1.Pod
		pod.Spec.InitContainers = []corev1.Container{
			{Name: "copy", Image: test.initImage, VolumeMounts: []corev1.VolumeMount{test.initMount}},
		}
		pod.Spec.Containers = []corev1.Container{
			{Name: "main", Image: name, VolumeMounts: []corev1.VolumeMount{shared}},
		}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "main", ImageID: patch.BaseID.String(),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		}}
		ctx, said := listen(t, event.Note)
		var ledger Ledger
		ledger.SetRules(map[image.Name]*Rules{name: {}})

		updates := ledger.plan(ctx, name, Request{Patch: patch, Pods: []corev1.Pod{pod}})
		if (len(updates) == 1) != (test.reason == "") || !strings.Contains(said.String(), test.reason) {
			t.Errorf("%+v: got %d updates and the note %q", test, len(updates), said)
		}
	}
}
