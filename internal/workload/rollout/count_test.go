package rollout

import (
	"fmt"
	"testing"
	"time"

	"github.com/devload/devload/internal/workload"
)

func TestCountingPods(t *testing.T) {
	status := func(all, updated, available int) string {
		const format = "status: {replicas: %d, updatedReplicas: %d, availableReplicas: %d}"
		return fmt.Sprintf(format, all, updated, available)
	}
	partition := func(at int) string {
		return fmt.Sprintf("spec: {replicas: 2, updateStrategy: {rollingUpdate: {partition: %d}}}, ", at)
	}
	const deployment, statefulSet, daemonSet = workload.Deployment, workload.StatefulSet, workload.DaemonSet
	for name, c := range map[string]struct {
		kind         workload.Kind
		fields, pods string
		want         string
	}{
		"ready":                  {deployment, status(1, 1, 1), "new-ready", "done, 1 of 1"},
		"not ready":              {deployment, status(1, 1, 1), "new-running", "waits, 0 of 1"},
		"an old pod is left":     {deployment, status(1, 1, 1), "new-ready old-ready", "waits, 1 of 1"},
		"within minReadySeconds": {deployment, status(1, 1, 0), "new-ready", "waits, 1 of 1"},
		"a surplus is yet to go": {deployment, status(2, 1, 1), "new-ready", "waits, 1 of 1"},
		"a replica is yet to come": {
			deployment, "spec: {replicas: 2}, " + status(2, 2, 2), "new-ready", "waits, 1 of 2",
		},
		"no replicas": {
			deployment, "spec: {replicas: 0}", "",
			"done, 0 of 0, has 0 replicas; they will start from this image when it is scaled up",
		},
		"paused on the build": {deployment, "spec: {paused: true}", "new-ready", "done, 1 of 1"},
		"paused before it": {
			deployment, "spec: {paused: true}", "old-ready",
			"0 of its 1 pod run the new image: it is paused; run `kubectl -n shop rollout resume deployment/app`",
		},
		"on delete": {
			statefulSet, "spec: {updateStrategy: {type: OnDelete}}", "old-ready",
			"0 of its 1 pod run the new image: its update strategy is OnDelete; delete its pods to get the new image",
		},
		"a partition holds some": {
			statefulSet, partition(1) + status(2, 1, 2), "old-ready new-ready",
			"done, 1 of 2, its partition keeps 1 pod on an older one",
		},
		"a partition holds all": {
			statefulSet, partition(2) + status(2, 0, 2), "old-ready old-ready",
			"0 of its 2 pods run the new image: its partition of 2 holds them back; " +
				"lower spec.updateStrategy.rollingUpdate.partition",
		},
		"on every node": {
			daemonSet, "status: {desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2}",
			"new-ready new-ready", "done, 2 of 2",
		},
		"on no node": {
			daemonSet, "", "", "done, 0 of 0, has no pods, since no node suits it; they will start from this image",
		},
	} {
		w := waitOn(t, workloadOf(t, c.kind, ref, c.fields), Options{}, podsOf(c.pods)...)
		isDone, err := w.count()
		got := fmt.Sprintf("waits, %d of %d", w.result.Running, w.result.Replicas)
		if isDone {
			got = fmt.Sprintf("done, %d of %d", w.result.Running, w.result.Replicas)
		}
		if w.result.Note != "" {
			got += ", " + w.result.Note
		}
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhichBuildAPodRuns(t *testing.T) {
	const marked = "metadata: {annotations: {id.devload.dev/main: 'sha256:new'}}, "
	const onDocker = "status: {containerStatuses: [{name: main, containerID: 'docker://1'}]}"
	u := rolloutOf(workloadOf(t, workload.Deployment, tag, ""), Options{}).uses[0]
	for name, c := range map[string]struct {
		pod, fields string
		want        build
	}{
		"its ID":                         {"new-running", "", thisBuild},
		"another ID on containerd":       {"old-running", marked, otherBuild},
		"an unlisted ID elsewhere":       {"old-running", onDocker, unknownBuild},
		"the same, in a pod made for it": {"old-running", marked + onDocker, thisBuild},
		"not created yet":                {"old-pending", "", notStarted},
		"not created, under another tag": {
			"old-pending", "spec: {containers: [{name: main, image: 'app:v1'}]}", otherBuild,
		},
		"a sync that was cut off": {
			"new-running", "metadata: {annotations: {sync.devload.dev/main: 'containerd://app-0 '}}", otherBuild,
		},
		"a sync before a restart": {
			"new-running", "metadata: {annotations: {sync.devload.dev/main: 'containerd://gone '}}", thisBuild,
		},
	} {
		pod := podsOf(c.pod)[0]
		fill(t, &pod, c.fields)
		if got := u.buildIn(pod); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestHowLongReadyPodsMustStayReady(t *testing.T) {
	const probed = "spec: {template: {spec: {containers: [{name: main, readinessProbe: {}}]}}}"
	for name, c := range map[string]struct {
		fields string
		want   time.Duration
	}{
		"with no probe":     {want: 1500 * time.Millisecond},
		"with a probe":      {fields: probed},
		"under an operator": {fields: "metadata: {ownerReferences: [{controller: true}]}", want: timeToRevert},
	} {
		deployment := workloadOf(t, workload.Deployment, ref, c.fields)
		w := waitOn(t, deployment, Options{}, podsOf("new-ready")...)
		if got := w.probation().Round(500 * time.Millisecond); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestWhichPodsOfAStatefulSetAreStuck(t *testing.T) {
	const lacksImage = "status: {containerStatuses: [{state: {waiting: {reason: ErrImageNeverPull}}}]}"
	for name, c := range map[string]struct {
		strategy, pod, fields string
		want                  bool
	}{
		"outdated and not ready":     {pod: "old-running", want: true},
		"outdated and ready":         {pod: "old-ready"},
		"up to date":                 {pod: "new-running", fields: "metadata: {labels: {controller-revision-hash: b}}"},
		"below the partition":        {pod: "old-running", strategy: "rollingUpdate: {partition: 1}"},
		"OnDelete":                   {pod: "old-running", strategy: "type: OnDelete"},
		"OnDelete, without an image": {pod: "old-pending", fields: lacksImage, strategy: "type: OnDelete", want: true},
	} {
		fields := "status: {updateRevision: b}, spec: {updateStrategy: {" + c.strategy + "}}"
		pod := podsOf(c.pod)[0]
		fill(t, &pod, c.fields)
		if got := isStuck(workloadOf(t, workload.StatefulSet, ref, fields), pod); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
