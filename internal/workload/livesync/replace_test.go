package livesync

import (
	"fmt"
	"testing"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/pkg/build/patchbuild"
	"github.com/devload/devload/pkg/loaders"
)

func TestAnInitContainerOutlastsAWholeBuildThatReplacesAPatch(t *testing.T) {
	first, second := digest.FromString("first"), digest.FromString("second")
	known := newLineage("app")
	known.learn(loaders.ImageReport{Name: "app", ID: first, Digests: []digest.Digest{first}})
	pods := []corev1.Pod{{Status: corev1.PodStatus{
		InitContainerStatuses: []corev1.ContainerStatus{{Name: "init", ImageID: first.String()}},
	}}}
	known.add(&patchbuild.Patch{ID: "deletion", BaseID: first}, pods)
	known.add(&patchbuild.Patch{ID: second, BaseID: second, Replaces: "deletion"}, pods)
	for save := range 2 * keptBuilds {
		latest := known.add(&patchbuild.Patch{ID: digest.FromString(fmt.Sprint(save)), BaseID: second}, pods)
		if ran := known.build(first); ran == nil || ran.origin != latest.origin {
			t.Fatalf("after save %d, the init container has %+v, and the newest build is %+v", save, ran, latest)
		}
	}
	if other := known.add(&patchbuild.Patch{ID: "patch", BaseID: "third"}, pods); other.origin == first {
		t.Error("a whole build that replaces no patch has the earlier origin")
	}
}
