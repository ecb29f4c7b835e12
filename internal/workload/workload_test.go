package workload

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWorkloadOwnsNoPodOfANamesake(t *testing.T) {
	for _, c := range []struct {
		kind             Kind
		ownerKind, owner string
		want             bool
	}{
		{Deployment, "ReplicaSet", "api-5d8f", true},
		{Deployment, "ReplicaSet", "api-worker-5d8f", false},
		{StatefulSet, "StatefulSet", "api", true},
		{StatefulSet, "DaemonSet", "api", false},
		{DaemonSet, "DaemonSet", "api-worker", false},
	} {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Labels:          map[string]string{"pod-template-hash": "5d8f"},
			OwnerReferences: []metav1.OwnerReference{{Kind: c.ownerKind, Name: c.owner, Controller: new(true)}},
		}}
		workload := Workload{Kind: c.kind, ObjectMeta: metav1.ObjectMeta{Name: "api"}}
		if got := workload.Owns(pod); got != c.want {
			t.Errorf("%s api owns a pod of %s: %v, want %v", c.kind, c.owner, got, c.want)
		}
	}
}
