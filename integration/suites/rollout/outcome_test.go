//go:build integration

package rollout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
)

func TestRolloutAndPartitions(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "StatefulSet", spec: "replicas: 2, updateStrategy: {rollingUpdate: {partition: 2}},"}, 2)
	s.ship("second", "--rollout").WantStatus(1, "0 of its 2 pods run the new image", "partition of 2")

	s.kubectl("patch", "statefulset/app", "-p", `{"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}`)
	harness.WantText(t, s.ship("third", "--rollout").WantStatus(0).Stdout, "1 of 2 pods on this image",
		"partition keeps 1 pod")
	harness.WantEqual(t, "the first pod's output", s.kubectl("logs", "app-0"), "first")
	harness.WantEqual(t, "the second pod's output", s.kubectl("logs", "app-1"), "third")
}

func TestRolloutOfAnOnDeleteStatefulSetNeedsTheUser(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "StatefulSet", spec: "updateStrategy: {type: OnDelete},"}, 1)
	s.ship("first", "--rollout").WantStatus(0)
	s.ship("second", "--rollout").WantStatus(1, "OnDelete")
	s.kubectl("delete", "pod", "app-0")
	s.ship("second", "--rollout").WantStatus(0)
	s.wantPodToPrint("second")
}

func TestRolloutFailsOnWhatCannotMend(t *testing.T) {
	s := newDeployed(t)
	s.add(
		workload{kind: "Deployment", containers: fmt.Sprintf("{name: main, image: %q, command: [/absent]}", s.Image())},
	)
	s.ship("second", "--rollout").WantStatus(1, "cannot run container main", "/absent")
}

func TestRolloutNamesAFailingProbe(t *testing.T) {
	harness.Slow(t)
	s := newDeployed(t)
	s.add(workload{kind: "Deployment", containers: fmt.Sprintf(
		"{name: main, image: %q, readinessProbe: {exec: {command: [cat, /absent]}, periodSeconds: 1}}", s.Image())})
	failed := s.ship("second", "--rollout", "--timeout=25s").WantStatus(1, "0 of its 1 pod", "| second")
	harness.WantEqual(t, "the mentions of the probe", strings.Count(failed.Stderr, "Readiness probe failed: cat:"), 1)
}

func TestRolloutReplacesAStuckPodOnce(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "StatefulSet", containers: fmt.Sprintf(
		"{name: main, image: '%s:absent', imagePullPolicy: Never}", s.Name)})
	s.awaitPods("{.items[*].status.containerStatuses[*].state.waiting.reason}", "ErrImageNeverPull")
	mended := s.ship("second", "--rollout", "--timeout=60s").WantStatus(0)
	harness.WantEqual(t, "the deletions reported", strings.Count(mended.Stderr, "Deleted pod "+s.namespace+"/app-0"), 1)
	s.wantPodToPrint("second")
}

func TestRolloutOfABarePod(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "Pod", pod: "restartPolicy: Never,"}, 1)
	before := s.uid("pod/app")
	for _, mode := range []string{"--rollout", "--rollout=restart"} {
		moved := s.ship(mode, mode).WantStatus(0)
		harness.WantEqual(t, "the output", s.kubectl("logs", "app"), mode)
		harness.WantEqual(t, "the exits shown", strings.Count(moved.Stderr, "exited"), 0)
	}
	harness.WantEqual(t, "the pod", s.uid("pod/app"), before)

	s.kubectl("delete", "pod/app")
	s.add(workload{kind: "Pod", containers: fmt.Sprintf("{name: main, image: %q, imagePullPolicy: Always}", s.Image())})
	s.ship("pulled", "--rollout").WantStatus(1, "pull policy Always, which a pod cannot change")
}

func TestRolloutOfACronJob(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "CronJob", pod: "restartPolicy: Never,", containers: fmt.Sprintf(
		"{name: main, image: %q, imagePullPolicy: Always}", s.Image())})
	harness.WantText(t, s.ship("second", "--rollout").WantStatus(0).Stdout, "cronjob/"+s.namespace+"/app",
		"next Job")
	s.kubectl("create", "job", "now", "--from=cronjob/app")
	s.awaitPods("{.items[*].status.phase}", "Running")
	s.wantPodToPrint("second")
	s.ship("third", "--rollout").WantStatus(0, "job/"+s.namespace+"/now", "a Job cannot be changed")
}

func TestRolloutOfASidecarAndAVolume(t *testing.T) {
	harness.Slow(t)
	s := newDeployed(t)
	s.Run("load", lab.BaseImage, "--nodes", harness.Worker())
	s.start(workload{
		kind:       "Deployment",
		pod:        fmt.Sprintf("initContainers: [{name: side, image: %q, restartPolicy: Always}],", s.Image()),
		containers: fmt.Sprintf("{name: main, image: %q, command: [sleep, '999']}", lab.BaseImage),
	}, 1)
	s.ship("second", "--rollout").WantStatus(0)
	harness.WantEqual(
		t,
		"the sidecar's output",
		s.kubectl("logs", harness.LivePods(t, harness.Lab.Cluster, s.namespace)[0], "-c", "side"),
		"second",
	)

	s.kubectl("delete", "deployment/app", "--cascade=foreground")
	s.start(workload{
		kind: "Deployment",
		pod:  fmt.Sprintf("volumes: [{name: data, image: {reference: %q}}],", s.Image()),
		containers: fmt.Sprintf(`{name: main, image: %q, volumeMounts: [{name: data, mountPath: /data}],
			command: [sh, -c, "cat /data/message.txt; exec sleep 999"]}`, lab.BaseImage),
	}, 1)
	for _, mode := range []string{"--rollout=restart", "--rollout"} {
		s.ship(mode, mode).WantStatus(0)
		s.wantPodToPrint(mode)
	}
}

func TestAdviceNamesACustomResourceThatUsesTheImage(t *testing.T) {
	s := newDeployed(t)
	s.addWidget()
	said := s.Refused("no-workload", "load", "--nodes", harness.Worker(), "--rollout").
		WantStatus(1, "widget/"+s.namespace+"/shop uses the image").Stderr
	harness.WantEqual(t, "the advice to apply", strings.Contains(said, "apply your manifests first"), false)
}

// The init container holds the pod back, so that the rollout finds it before its main container exists.
func TestRolloutStartsAServiceOnce(t *testing.T) {
	harness.Slow(t)
	s := newDeployed(t)
	rollOut := func() (changed bool) {
		type result struct{ Rollout []struct{ Changed bool } }
		return harness.Decode[result](s.Run("load", "--nodes", harness.Worker(), "--rollout", "-o", "json")).
			Rollout[0].Changed
	}
	wantRevisions := func(want int) {
		t.Helper()
		harness.WantEqual(t, "the revisions", len(strings.Fields(s.kubectl("get", "replicasets", "-o=name"))), want)
	}
	app := workload{
		kind: "Deployment",
		pod:  fmt.Sprintf("initContainers: [{name: migrate, image: %q, command: [sleep, '2']}],", s.Image()),
	}
	s.add(app)
	harness.WantEqual(t, "the change after the first apply", rollOut(), false)
	s.wantPodToPrint("first")
	wantRevisions(1)

	s.ship("second", "--rollout").WantStatus(0)
	s.wantPodToPrint("second")
	wantRevisions(2)

	t.Log("a load, an apply that brings the tag back, and a rollout")
	s.ship("third").WantStatus(0)
	s.add(app)
	harness.WantEqual(t, "the change after the second apply", rollOut(), false)
	s.wantPodToPrint("third")
	wantRevisions(3)

	t.Log("the first revision names the tag, which has moved on")
	s.kubectl("rollout", "undo", "deployment/app", "--to-revision=1")
	s.kubectl("rollout", "status", "deployment/app", "--timeout=60s")
	s.wantPodToPrint("third")
}
