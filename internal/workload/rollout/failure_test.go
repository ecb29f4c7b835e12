package rollout

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/devload/devload/internal/workload"
)

// podWith returns a pod of the new build, whose container's status has these fields.
func podWith(t *testing.T, status string) corev1.Pod {
	t.Helper()
	pod := podsOf("new-pending")[0]
	fill(t, &pod.Status.ContainerStatuses[0], status)
	return pod
}

const crashing = "state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 3, reason: Error}}"

func TestWhichFailuresEndARolloutAtOnce(t *testing.T) {
	for name, c := range map[string]struct{ status, want string }{
		"a crash may mend":    {status: crashing},
		"a Secret may appear": {status: "state: {waiting: {reason: CreateContainerConfigError, message: no secret}}"},
		"a missing program": {
			"state: {terminated: {exitCode: 128, reason: StartError, message: 'stat /absent: no such file'}}",
			"pod app-0 cannot run container main, which exited with status 128 (StartError): stat /absent",
		},
		"a shell gives up": {
			"state: {terminated: {exitCode: 127}}", "status 127; see `devload doctor`\n| starting\n| no database",
		},
		"a refused user": {
			"state: {waiting: {reason: CreateContainerConfigError, message: has runAsNonRoot}}",
			"cannot start container main: CreateContainerConfigError: has runAsNonRoot",
		},
		"a missing image": {"state: {waiting: {reason: ErrImageNeverPull}}", "cannot start container main"},
		"another build": {
			"state: {running: {}}, imageID: 'sha256:old', containerID: 'containerd://1'",
			"runs image sha256:old on node node, and not this build",
		},
	} {
		w := waitOn(t, workloadOf(t, workload.Deployment, ref, ""), Options{}, podWith(t, c.status))
		wantError(t, name, w.deadEnd(t.Context()), c.want)
	}
}

func TestAPodFromBeforeTheLoadMayStillFindItsImage(t *testing.T) {
	pod := podWith(t, "state: {waiting: {reason: ErrImageNeverPull}}")
	w := waitOn(t, workloadOf(t, workload.Deployment, ref, ""), Options{}, pod)
	w.earlier, w.result.Changed = w.pods, false
	wantError(t, "a pod that was waiting", w.deadEnd(t.Context()), "")
}

func TestOnlyALastingRefusalOfPodsEndsARollout(t *testing.T) {
	for refusal, want := range map[string]string{
		"it violates PodSecurity": "it cannot create a pod: it violates PodSecurity",
		"exceeded quota":          "",
	} {
		fields := "status: {conditions: [{type: ReplicaFailure, status: 'True', message: " + refusal + "}]}"
		w := waitOn(t, workloadOf(t, workload.Deployment, ref, fields), Options{})
		wantError(t, refusal, w.deadEnd(t.Context()), want)

		ctx, heard := listen(t)
		w.reportNews(ctx)
		w.reportNews(ctx)
		if want := "deployment/shop/app cannot create a pod yet: " + refusal + "\n"; heard.String() != want {
			t.Errorf("got the notes %q, want %q", heard, want)
		}
	}
}

func TestWhyARolloutIsLate(t *testing.T) {
	const crash = "pod app-0 keeps crashing: container main exited with status 3 (CrashLoopBackOff)"
	for name, c := range map[string]struct {
		pod    corev1.Pod
		inLoop bool
		want   string
	}{
		"a crash":             {pod: podWith(t, crashing), want: crash + "\n| starting\n| no database"},
		"the same, in a loop": {pod: podWith(t, crashing), inLoop: true, want: crash},
		"a program that is silent": {
			pod: podsOf("new-running")[0], want: "pod app-0 is not ready\n| starting\n| no database",
		},
		"a missing Secret": {
			pod:  podWith(t, "state: {waiting: {reason: CreateContainerConfigError, message: no secret}}"),
			want: "pod app-0 is not ready: container main waits: CreateContainerConfigError: no secret",
		},
		"no pod is at fault": {pod: podsOf("new-ready")[0], want: "see `kubectl describe`, or raise --timeout"},
	} {
		w := waitOn(t, workloadOf(t, workload.Deployment, ref, ""), Options{InLoop: c.inLoop}, c.pod)
		w.result.Replicas = 2
		_, got, _ := strings.Cut(w.whyLate(t.Context()).Error(), "s: ")
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAChangeThatIsUndone(t *testing.T) {
	const reapplied = "spec: {template: {metadata: {annotations: {id.devload.dev/main: 'sha256:new'}}}}"
	for name, c := range map[string]struct {
		image, fields string
		want          string
	}{
		"it stands": {image: ref},
		"by its owner": {
			image: tag, fields: "metadata: {ownerReferences: [{kind: Widget, name: shop, controller: true}]}",
			want: "the change was undone, and its container main names app:dev: it belongs to widget/shop",
		},
		"by another writer": {
			image: "app:v1", fields: "metadata: {managedFields: [{manager: robot, time: '2026-01-01T00:00:00Z'}]}",
			want: "the change was undone by robot, and its container main names app:v1",
		},
		"by an apply": {image: tag, fields: reapplied, want: "the change was undone"},
	} {
		w := waitOn(t, workloadOf(t, workload.Deployment, ref, ""), Options{})
		w.current = workloadOf(t, workload.Deployment, c.image, c.fields)
		err := w.checkNotReverted()
		wantError(t, name, err, c.want)
		if err != nil && !errors.Is(err, errReverted) {
			t.Errorf("%s: the error is not marked", name)
		}
	}
}
