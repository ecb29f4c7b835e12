package livesync

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/pkg/event"
	"github.com/devload/devload/pkg/image"
)

func TestWhatNodesWatcherWouldLoseIsRolledOut(t *testing.T) {
	const name = "docker.io/library/app:dev"
	for _, test := range []struct {
		saves  []string // Each is a patch build on the same whole build.
		reason string   // Why the last one is rolled out.
	}{
		{[]string{"-/a.js"}, ""},
		{[]string{"-/a.js", "-/a.js +/b.js=1"}, ""},
		{[]string{"-/a.js", "/a.js=1"}, "a.js has come back"},
		{[]string{"+/n/ +/n/a.json=1", "/b=1", "+/n/ +/n/a.json=1 /b=1"}, "n/a.json has come back"},
		{[]string{"+/.a.js.swp=1", "/b=1", "+/.a.js.swp=1 /b=1"}, ""},
		{[]string{"/addon.node=1"}, "addon.node is a Node.js addon"},
	} {
		var pod corev1.Pod
		pod.Spec.Containers = []corev1.Container{{Name: "main", Image: name}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "main", ImageID: patchOf("").ID.String(), ContainerID: "containerd://main",
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		}}
		ctx, said := listen(t, event.Note)
		var ledger Ledger
		ledger.SetRules(map[image.Name]*Rules{name: {}})
		var updates []update
		for _, save := range test.saves {
			patch := patchOf(save)
			patch.BaseID = patchOf("").ID
			updates = ledger.plan(ctx, name, Request{Patch: patch, Pods: []corev1.Pod{pod}})
		}
		if (len(updates) == 1) != (test.reason == "") || !strings.Contains(said.String(), test.reason) {
			t.Errorf("%+v: got %d updates and the note %q", test, len(updates), said)
		}
	}
}
