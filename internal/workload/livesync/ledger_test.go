package livesync

import (
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/workload"
	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/image"
	"github.com/devload/devload/pkg/loaders"
)

const syncedName = "docker.io/library/app:dev"

var wholeBuild = digest.FromString("whole")

// onePod is a ledger, and a pod whose one container has started from wholeBuild.
type onePod struct {
	Ledger
	pod corev1.Pod
}

func newOnePod() *onePod {
	o := &onePod{}
	o.SetRules(map[image.Name]*Rules{syncedName: {}})
	o.pod.Spec.Containers = []corev1.Container{{Name: "main", Image: "app:dev"}}
	o.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "main", ImageID: wholeBuild.String(), ContainerID: "containerd://first",
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
	}}
	return o
}

func (o *onePod) status() *corev1.ContainerStatus { return &o.pod.Status.ContainerStatuses[0] }

func patchOn(base digest.Digest, entries string) *patchbuild.Patch {
	patch := patchOf(entries)
	patch.BaseID = base
	return patch
}

// save returns the paths that the container gets, or "rollout".
func (o *onePod) save(t *testing.T, patch *patchbuild.Patch) string {
	t.Helper()
	updates := o.plan(t.Context(), syncedName, Request{Patch: patch, Pods: []corev1.Pod{o.pod}})
	if len(updates) == 0 {
		return "rollout"
	}
	return describe(updates[0].entries, nil)
}

func (o *onePod) has(id digest.Digest) bool {
	return o.HasSynced(o.pod, workload.ImageFields(o.pod.Spec)[0], loaders.ImageReport{Name: syncedName, ID: id})
}

func TestWhichContainersAreSynced(t *testing.T) {
	for name, change := range map[string]func(*onePod){
		"synced: as it is":     func(*onePod) {},
		"without rules":        func(o *onePod) { o.SetRules(nil) },
		"with another build":   func(o *onePod) { o.status().ImageID = digest.FromString("other").String() },
		"named by its content": func(o *onePod) { o.pod.Spec.Containers[0].Image = "app:devload-0123456789ab" },
		"not running":          func(o *onePod) { o.status().State.Running = nil },
		"written by another dev": func(o *onePod) {
			o.pod.Annotations = map[string]string{"sync.devload.dev/main": "containerd://first "}
		},
		"synced: restarted since another dev wrote": func(o *onePod) {
			o.pod.Annotations = map[string]string{"sync.devload.dev/main": "containerd://earlier "}
		},
	} {
		o, patch := newOnePod(), patchOn(wholeBuild, "/a=1")
		change(o)
		want := strings.HasPrefix(name, "synced")
		if got := o.save(t, patch); (got == "/a") != want || o.has(patch.ID) != want {
			t.Errorf("%s: it gets %q, and rollouts leave it alone: %t", name, got, o.has(patch.ID))
		}
	}
}

func TestAContainerThatIsAheadOfTheNodesIsNotRolledOut(t *testing.T) {
	o, first, second := newOnePod(), patchOn(wholeBuild, "/a=1"), patchOn(wholeBuild, "/a=1 /b=2")
	o.save(t, first)
	if got := o.save(t, second); got != "/b" || !o.has(first.ID) {
		t.Errorf("it gets %q, and the first save's rollout leaves it alone: %t", got, o.has(first.ID))
	}
	other := digest.FromString("a later whole build")
	o.Learn(loaders.ImageReport{Name: syncedName, ID: other})
	if o.has(other) {
		t.Error("it passes for a whole build with other files")
	}
}

func TestAContainerIsNotTrustedAfterAFailedWrite(t *testing.T) {
	o, first := newOnePod(), patchOn(wholeBuild, "/a=1")
	o.save(t, first)
	o.giveUp(syncedName, update{pod: o.pod, container: o.pod.Spec.Containers[0]})
	if o.has(first.ID) || o.save(t, patchOn(wholeBuild, "/a=2")) != "rollout" {
		t.Error("it is not rolled out")
	}
}

func TestSyncGoesOnAfterAWholeBuildWithTheSameFiles(t *testing.T) {
	o, deletion, next := newOnePod(), patchOn(wholeBuild, "-/a"), digest.FromString("next")
	o.save(t, deletion)
	if got := o.save(t, &patchbuild.Patch{ID: next, BaseID: next, Replaces: deletion.ID}); got != "" || !o.has(next) {
		t.Errorf("it gets %q, and rollouts leave it alone: %t", got, o.has(next))
	}
	if got := o.save(t, patchOn(next, "/b=1")); got != "/b" {
		t.Errorf("the next save gives it %q", got)
	}
}
