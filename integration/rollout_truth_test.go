//go:build integration

package integration

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/devload/devload/integration/lab"
	"github.com/devload/devload/integration/lab/process"
)

func TestRolloutThatAnOperatorReverts(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "Deployment", metadata: s.ownedByWidget()}, 1)
	wantText(t, s.ship("first", "--rollout").wantStatus(0).stdout, "runs this image already: 1 of 1 pod")

	ctx, stop := context.WithCancel(t.Context())
	var operating sync.WaitGroup
	defer operating.Wait()
	defer stop()
	operating.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
			revert := theLab.Cluster.Kubectl(
				ctx,
				"-n",
				s.namespace,
				"set",
				"image",
				"deployment/app",
				"main="+s.image(),
			)
			_ = process.Run(revert) // The next try may succeed.
		}
	})
	s.ship("second", "--rollout").wantStatus(1, "the change was undone", "belongs to widget/shop")
}

func TestRolloutAndPartitions(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "StatefulSet", spec: "replicas: 2, updateStrategy: {rollingUpdate: {partition: 2}},"}, 2)
	s.ship("second", "--rollout").wantStatus(1, "0 of its 2 pods run the new image", "partition of 2")

	s.kubectl("patch", "statefulset/app", "-p", `{"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}`)
	wantText(t, s.ship("third", "--rollout").wantStatus(0).stdout, "1 of 2 pods on this image", "partition keeps 1 pod")
	wantEqual(t, "the first pod's output", s.kubectl("logs", "app-0"), "first")
	wantEqual(t, "the second pod's output", s.kubectl("logs", "app-1"), "third")
}

func TestRolloutWithNoReplicas(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "Deployment", spec: "replicas: 0,"})
	wantText(t, s.ship("second", "--rollout").wantStatus(0).stdout, "has 0 replicas")
}

func TestRolloutThatNeedsTheUser(t *testing.T) {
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
			s.shell(c.hold).wantStatus(0)
			s.ship("first", "--rollout").wantStatus(0)
			s.ship("second", "--rollout").wantStatus(1, c.wantComplaints)
			s.shell(c.follow).wantStatus(0)
			s.ship("second", "--rollout").wantStatus(0)
			s.wantPodToPrint("second")
		})
	}
}

func TestRestartOnANodeThatHasTheOldBuild(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "Deployment"}, 1)
	s.say("second")
	s.try("build", "--load", "--nodes", theLab.Cluster.Nodes[0], "--rollout=restart").
		wantStatus(1, "on node "+worker()+", and not this build")
}

func TestRolloutWaitsForAnAppThatExitsAtFirst(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "Deployment", pod: "volumes: [{name: state, emptyDir: {}}],", containers: fmt.Sprintf(
		`{name: main, image: %q, volumeMounts: [{name: state, mountPath: /state}],
		readinessProbe: {exec: {command: [test, -f, /up]}, periodSeconds: 1},
		command: [sh, -c, "echo >>/state/tries; test $(wc -l </state/tries) = 3 || { echo no database; exit 4; };
		touch /up; cat /message.txt; exec sleep 999"]}`, s.image())})
	waited := s.ship("second", "--rollout").wantStatus(0)
	const news = `container main exited with status 4, after printing "no database"`
	wantEqual(t, "the number of exits shown", strings.Count(waited.stderr, news), 2)
	s.wantPodToPrint("second")
}

func TestRolloutFailsOnWhatCannotMend(t *testing.T) {
	s := newDeployed(t)
	s.add(
		workload{kind: "Deployment", containers: fmt.Sprintf("{name: main, image: %q, command: [/absent]}", s.image())},
	)
	s.ship("second", "--rollout").wantStatus(1, "cannot run container main", "/absent")
}

func TestRolloutNamesAFailingProbe(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "Deployment", containers: fmt.Sprintf(
		"{name: main, image: %q, readinessProbe: {exec: {command: [cat, /absent]}, periodSeconds: 1}}", s.image())})
	failed := s.ship("second", "--rollout", "--timeout=25s").wantStatus(1, "0 of its 1 pod", "| second")
	wantEqual(t, "the mentions of the probe", strings.Count(failed.stderr, "Readiness probe failed: cat:"), 2)
}

func TestRolloutReplacesAStuckPodOnce(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "StatefulSet", containers: fmt.Sprintf(
		"{name: main, image: '%s:absent', imagePullPolicy: Never}", s.name)})
	s.awaitPods("{.items[*].status.containerStatuses[*].state.waiting.reason}", "ErrImageNeverPull")
	mended := s.ship("second", "--rollout", "--timeout=60s").wantStatus(0)
	wantEqual(t, "the deletions told", strings.Count(mended.stderr, "Deleted pod "+s.namespace+"/app-0"), 1)
	s.wantPodToPrint("second")
}

func TestRolloutDeletesNoPodBelowAPartition(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "StatefulSet", spec: "replicas: 2,", containers: fmt.Sprintf(
		"{name: main, image: %q, readinessProbe: {exec: {command: [cat, /message.txt]}, periodSeconds: 1}}",
		s.image(),
	)})
	s.ship("first", "--rollout").wantStatus(0)
	s.kubectl("patch", "statefulset/app", "-p", `{"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}}`)
	s.kubectl("exec", "app-0", "--", "rm", "/message.txt")
	s.awaitPods("{.items[0].status.containerStatuses[0].ready}", "false")
	before := s.uid("pod/app-0")
	failed := s.ship("second", "--rollout", "--timeout=15s")
	wantEqual(t, "the pod below the partition", s.uid("pod/app-0"), before)
	failed.wantStatus(1, "pod app-0 is not ready: Readiness probe failed")
}

func TestRolloutOfABarePod(t *testing.T) {
	s := newDeployed(t)
	s.start(workload{kind: "Pod", pod: "restartPolicy: Never,"}, 1)
	before := s.uid("pod/app")
	for _, mode := range []string{"--rollout", "--rollout=restart"} {
		moved := s.ship(mode, mode).wantStatus(0)
		wantEqual(t, "the output", s.kubectl("logs", "app"), mode)
		wantEqual(t, "the exits shown", strings.Count(moved.stderr, "exited"), 0)
	}
	wantEqual(t, "the pod", s.uid("pod/app"), before)

	s.kubectl("delete", "pod/app")
	s.add(workload{kind: "Pod", containers: fmt.Sprintf("{name: main, image: %q, imagePullPolicy: Always}", s.image())})
	s.ship("pulled", "--rollout").wantStatus(1, "pull policy Always, which a pod cannot change")
}

func TestRolloutOfACronJob(t *testing.T) {
	s := newDeployed(t)
	s.add(workload{kind: "CronJob", pod: "restartPolicy: Never,", containers: fmt.Sprintf(
		"{name: main, image: %q, imagePullPolicy: Always}", s.image())})
	wantText(t, s.ship("second", "--rollout").wantStatus(0).stdout, "cronjob/"+s.namespace+"/app", "next Job")
	s.kubectl("create", "job", "now", "--from=cronjob/app")
	s.awaitPods("{.items[*].status.phase}", "Running")
	s.wantPodToPrint("second")
	s.ship("third", "--rollout").wantStatus(0, "job/"+s.namespace+"/now", "a Job cannot be changed")
}

func TestRolloutOfASidecarAndAVolume(t *testing.T) {
	s := newDeployed(t)
	s.run("load", lab.BaseImage, "--nodes", worker())
	s.start(workload{
		kind:       "Deployment",
		pod:        fmt.Sprintf("initContainers: [{name: side, image: %q, restartPolicy: Always}],", s.image()),
		containers: fmt.Sprintf("{name: main, image: %q, command: [sleep, '999']}", lab.BaseImage),
	}, 1)
	s.ship("second", "--rollout").wantStatus(0)
	wantEqual(
		t,
		"the sidecar's output",
		s.kubectl("logs", livePods(t, theLab.Cluster, s.namespace)[0], "-c", "side"),
		"second",
	)

	s.kubectl("delete", "deployment/app", "--cascade=foreground")
	s.start(workload{
		kind: "Deployment",
		pod:  fmt.Sprintf("volumes: [{name: data, image: {reference: %q}}],", s.image()),
		containers: fmt.Sprintf(`{name: main, image: %q, volumeMounts: [{name: data, mountPath: /data}],
			command: [sh, -c, "cat /data/message.txt; exec sleep 999"]}`, lab.BaseImage),
	}, 1)
	for _, mode := range []string{"--rollout=restart", "--rollout"} {
		s.ship(mode, mode).wantStatus(0)
		s.wantPodToPrint(mode)
	}
}

func TestAdviceWhenNothingCanBeRolledOut(t *testing.T) {
	s := newDeployed(t)
	const applyFirst = "apply your manifests first"
	wantAdvice := func(advice ...string) {
		t.Helper()
		said := s.refused("no-workload", "load", "--nodes", worker(), "--rollout").wantStatus(1, advice...).stderr
		wantEqual(t, "the advice to apply", strings.Contains(said, applyFirst), advice[0] == applyFirst)
	}
	wantAdvice(applyFirst)
	for _, name := range []string{s.name + "x:dev", "registry.test/team/" + s.image()} {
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
	wantEqual(t, "the warnings for the same build", s.ship("first").wantStatus(0).stderr, "")
	s.ship("second").wantStatus(0, "deployment/"+s.namespace+"/app still runs the old build", "2 pods", "--rollout")
}
