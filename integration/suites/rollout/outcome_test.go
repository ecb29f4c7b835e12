//go:build integration

package rollout

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/devload/devload/integration/harness"
	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

func TestRolloutThatAnOperatorReverts(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "Deployment", metadata: s.ownedByWidget()}, 1)
	harness.WantText(t, ship(s.Project, "first", "--rollout").WantStatus(0).Stdout,
		"runs this image already: 1 of 1 pod")

	ctx, stop := context.WithCancel(t.Context())
	var operating sync.WaitGroup
	defer operating.Wait()
	defer stop()
	operating.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
			revert := harness.Lab.Cluster.Kubectl(
				ctx,
				"-n",
				s.namespace,
				"set",
				"image",
				"deployment/app",
				"main="+s.Image(),
			)
			_ = process.Run(revert) // The next try may succeed.
		}
	})
	ship(s.Project, "second", "--rollout").WantStatus(1, "the change was undone", "belongs to widget/shop")
}

func TestRolloutAndPartitions(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "StatefulSet", spec: "replicas: 2, updateStrategy: {rollingUpdate: {partition: 2}},"}, 2)
	ship(s.Project, "second", "--rollout").WantStatus(1, "0 of its 2 pods run the new image", "partition of 2")

	s.kubectl("patch", "statefulset/app", "-p", `{"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}`)
	harness.WantText(t, ship(s.Project, "third", "--rollout").WantStatus(0).Stdout, "1 of 2 pods on this image",
		"partition keeps 1 pod")
	harness.WantEqual(t, "the first pod's output", s.kubectl("logs", "app-0"), "first")
	harness.WantEqual(t, "the second pod's output", s.kubectl("logs", "app-1"), "third")
}

func TestRolloutWithNoReplicas(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "Deployment", spec: "replicas: 0,"})
	harness.WantText(t, ship(s.Project, "second", "--rollout").WantStatus(0).Stdout, "has 0 replicas")
}

func TestRolloutThatNeedsTheUser(t *testing.T) {
	harness.ParallelGroup(t)
	for name, c := range map[string]struct {
		workload       workload
		hold, follow   string
		wantComplaints string
	}{
		"paused": {
			workload: workload{kind: "Deployment"}, hold: "kubectl rollout pause deployment/app",
			wantComplaints: "paused",
			follow: "kubectl rollout resume deployment/app; kubectl rollout status deployment/app\n" +
				"kubectl rollout pause deployment/app",
		},
		"on delete": {
			workload:       workload{kind: "StatefulSet", spec: "updateStrategy: {type: OnDelete},"},
			wantComplaints: "OnDelete", follow: "kubectl delete pod app-0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newDeployed(t)
			s.start(c.workload, 1)
			s.Shell(c.hold).WantStatus(0)
			ship(s.Project, "first", "--rollout").WantStatus(0)
			ship(s.Project, "second", "--rollout").WantStatus(1, c.wantComplaints)
			s.Shell(c.follow).WantStatus(0)
			ship(s.Project, "second", "--rollout").WantStatus(0)
			s.wantPodToPrint("second")
		})
	}
}

func TestRestartOnANodeThatHasTheOldBuild(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "Deployment"}, 1)
	s.Say("second")
	s.Try("build", "--load", "--nodes", harness.Lab.Cluster.Nodes[0], "--rollout=restart").
		WantStatus(1, "on node "+harness.Worker()+", and not this build")
}

func TestRolloutWaitsForAnAppThatExitsAtFirst(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "Deployment", pod: "volumes: [{name: state, emptyDir: {}}],", containers: fmt.Sprintf(
		`{name: main, image: %q, volumeMounts: [{name: state, mountPath: /state}],
		readinessProbe: {exec: {command: [test, -f, /up]}, periodSeconds: 1},
		command: [sh, -c, "echo >>/state/tries; test $(wc -l </state/tries) = 3 || { echo no database; exit 4; };
		touch /up; cat /message.txt; exec sleep 999"]}`, s.Image())})
	waited := ship(s.Project, "second", "--rollout").WantStatus(0)
	const news = `container main exited with status 4, after printing "no database"`
	harness.WantEqual(t, "the number of exits shown", strings.Count(waited.Stderr, news), 2)
	s.wantPodToPrint("second")
}

func TestRolloutFailsOnWhatCannotMend(t *testing.T) {
	s := newDeployed(t)
	s.add(
		workload{kind: "Deployment", containers: fmt.Sprintf("{name: main, image: %q, command: [/absent]}", s.Image())},
	)
	ship(s.Project, "second", "--rollout").WantStatus(1, "cannot run container main", "/absent")
}

func TestRolloutNamesAFailingProbe(t *testing.T) {
	harness.Slow(t)
	s := newDeployed(t)
	s.add(workload{kind: "Deployment", containers: fmt.Sprintf(
		"{name: main, image: %q, readinessProbe: {exec: {command: [cat, /absent]}, periodSeconds: 1}}", s.Image())})
	failed := ship(s.Project, "second", "--rollout", "--timeout=25s").WantStatus(1, "0 of its 1 pod", "| second")
	harness.WantEqual(t, "the mentions of the probe", strings.Count(failed.Stderr, "Readiness probe failed: cat:"), 2)
}

func TestRolloutReplacesAStuckPodOnce(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "StatefulSet", containers: fmt.Sprintf(
		"{name: main, image: '%s:absent', imagePullPolicy: Never}", s.Name)})
	s.awaitPods("{.items[*].status.containerStatuses[*].state.waiting.reason}", "ErrImageNeverPull")
	mended := ship(s.Project, "second", "--rollout", "--timeout=60s").WantStatus(0)
	harness.WantEqual(t, "the deletions reported", strings.Count(mended.Stderr, "Deleted pod "+s.namespace+"/app-0"), 1)
	s.wantPodToPrint("second")
}

func TestRolloutDeletesNoPodBelowAPartition(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "StatefulSet", spec: "replicas: 2,", containers: fmt.Sprintf(
		"{name: main, image: %q, readinessProbe: {exec: {command: [cat, /message.txt]}, periodSeconds: 1}}",
		s.Image(),
	)})
	ship(s.Project, "first", "--rollout").WantStatus(0)
	s.kubectl("patch", "statefulset/app", "-p", `{"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}`)
	s.kubectl("exec", "app-0", "--", "rm", "/message.txt")
	s.awaitPods("{.items[0].status.containerStatuses[0].ready}", "false")
	before := s.uid("pod/app-0")
	failed := ship(s.Project, "second", "--rollout", "--timeout=15s")
	harness.WantEqual(t, "the pod below the partition", s.uid("pod/app-0"), before)
	failed.WantStatus(1, "pod app-0 is not ready: Readiness probe failed")
}

func TestRolloutOfABarePod(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "Pod", pod: "restartPolicy: Never,"}, 1)
	before := s.uid("pod/app")
	for _, mode := range []string{"--rollout", "--rollout=restart"} {
		moved := ship(s.Project, mode, mode).WantStatus(0)
		harness.WantEqual(t, "the output", s.kubectl("logs", "app"), mode)
		harness.WantEqual(t, "the exits shown", strings.Count(moved.Stderr, "exited"), 0)
	}
	harness.WantEqual(t, "the pod", s.uid("pod/app"), before)

	s.kubectl("delete", "pod/app")
	s.add(workload{kind: "Pod", containers: fmt.Sprintf("{name: main, image: %q, imagePullPolicy: Always}", s.Image())})
	ship(s.Project, "pulled", "--rollout").WantStatus(1, "pull policy Always, which a pod cannot change")
}

func TestRolloutOfACronJob(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "CronJob", pod: "restartPolicy: Never,", containers: fmt.Sprintf(
		"{name: main, image: %q, imagePullPolicy: Always}", s.Image())})
	harness.WantText(t, ship(s.Project, "second", "--rollout").WantStatus(0).Stdout, "cronjob/"+s.namespace+"/app",
		"next Job")
	s.kubectl("create", "job", "now", "--from=cronjob/app")
	s.awaitPods("{.items[*].status.phase}", "Running")
	s.wantPodToPrint("second")
	ship(s.Project, "third", "--rollout").WantStatus(0, "job/"+s.namespace+"/now", "a Job cannot be changed")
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
	ship(s.Project, "second", "--rollout").WantStatus(0)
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
		ship(s.Project, mode, mode).WantStatus(0)
		s.wantPodToPrint(mode)
	}
}

func TestAdviceWhenNothingCanBeRolledOut(t *testing.T) {
	s := newDeployed(t)
	const applyFirst = "apply your manifests first"
	wantAdvice := func(advice ...string) {
		t.Helper()
		said := s.Refused("no-workload", "load", "--nodes", harness.Worker(), "--rollout").
			WantStatus(1, advice...).Stderr
		harness.WantEqual(t, "the advice to apply", strings.Contains(said, applyFirst), advice[0] == applyFirst)
	}
	wantAdvice(applyFirst)
	for _, name := range []string{s.Name + "x:dev", "registry.test/team/" + s.Image()} {
		s.add(
			workload{
				kind:       "Deployment",
				spec:       "replicas: 0,",
				containers: fmt.Sprintf("{name: main, image: %q}", name),
			},
		)
		wantAdvice("did you mean " + name)
	}
	s.kubectl("delete", "deployment/app")

	owner := s.ownedByWidget()
	wantAdvice("widget/" + s.namespace + "/shop uses the image")
	s.start(workload{kind: "ReplicaSet", metadata: owner}, 1)
	wantAdvice("widget/" + s.namespace + "/shop uses the image")
	s.add(workload{kind: "Job", pod: "restartPolicy: Never,"})
	wantAdvice("job/"+s.namespace+"/app", "delete it and apply it again")
}

func TestLoadSaysWhenPodsRunTheOldBuild(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "Deployment", spec: "replicas: 2,"}, 2)
	harness.WantEqual(t, "the warnings for the same build", ship(s.Project, "first").WantStatus(0).Stderr, "")
	ship(s.Project, "second").
		WantStatus(0, "deployment/"+s.namespace+"/app still runs the old build", "2 pods", "--rollout")
}
